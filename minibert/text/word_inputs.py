"""A tagger's inputs: lists of words, or strings. A long text is read in windows, and each word is tagged from one.

A corpus has "Coca-Cola" as one word, where BERT sees three in a string. So that lists and strings are read alike, the
network tags every *part* of a word, which is what BERT takes for a word: "Coca", "-" and "Cola".
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .inputs import InputFormat, Inputs
from .parts import Place, WordParts, typed_words, word_parts
from .sequences import Tokens, join, window_starts
from .store import TokenStore
from .tokenizer import Tokenizer


class Parts(NamedTuple):
    """The parts of one text's words. In a string, each part is a word of its own."""

    first_pieces: np.ndarray  # [parts] among the text's pieces
    starts_word: np.ndarray  # [parts] of bool
    is_attached: np.ndarray  # [parts] whether it follows the last with no space between
    places: np.ndarray | None = None  # [parts, 2] where each starts and ends, if the text is a string

    def words(self, text: Sequence[str]) -> list[str]:
        if isinstance(text, str) and self.places is not None:
            return [text[start:end] for start, end in self.places.tolist()]
        return list(text)


class Window(NamedTuple):
    """One sequence of a text."""

    row: int
    tokens: Tokens
    parts: slice  # those of the text's parts that are tagged from this window
    firsts: np.ndarray  # [parts] the place of each one's first piece in `tokens`


class WordInputs(Inputs):
    """Tokenized strings and lists of words. Their windows are numbered on through all the texts."""

    def __init__(
        self, texts: Sequence[Sequence[str]], form: InputFormat, tokenizer: Tokenizer, split_words: bool = True
    ) -> None:
        """Without `split_words`, each word of a list is one part."""
        tokenizer = tokenizer.for_word_lists
        super().__init__([], form, tokenizer, [])
        parts_of = functools.cache(functools.partial(word_parts, tokenizer))  # Most words come again and again.
        word_lists = [_words_of(text, parts_of) for text in texts]
        words = _encode_words(tokenizer, (word for word_list, _ in word_lists for word in word_list))
        first_words = np.cumsum([0, *(len(word_list) for word_list, _ in word_lists)])  # [texts + 1]
        self.first = TokenStore(words.ids, words.offsets[first_words])

        self.parts: list[Parts] = []
        for row, (word_list, starts) in enumerate(word_lists):
            first_pieces = words.offsets[first_words[row] : first_words[row + 1]] - self.first.offsets[row]  # [words]
            if starts is not None:
                self.parts.append(_parts_of_string(first_pieces, starts, map(parts_of, word_list)))
            elif split_words:
                self.parts.append(_parts_of_list(first_pieces, map(parts_of, word_list)))
            else:
                self.parts.append(_parts_of_list(first_pieces, [[]] * len(word_list)))

        self._windows: list[tuple[int, int, slice]] = []  # each one's row, its first piece there, and its parts
        first_windows = [0]
        for row in range(len(texts)):
            self._windows += self._share_out(row)
            first_windows.append(len(self._windows))
        self._first_windows = np.array(first_windows)  # [texts + 1]

    def windows_of(self, rows: Iterable[int]) -> list[int]:
        """The numbers of some rows' windows."""
        return [number for row in rows for number in range(self._first_windows[row], self._first_windows[row + 1])]

    def window(self, number: int) -> Window:
        row, start, parts = self._windows[number]
        end = start + self.tokenizer.room(self.form.max_length)
        tokens = join(self.tokenizer, self.first[row][start:end])
        firsts = self.parts[row].first_pieces[parts] - start + 1  # [CLS] comes before them.
        return Window(row, tokens, parts, firsts)

    def count_cut(self) -> int:
        """There is no limit on the number of windows, so nothing is cut."""
        return 0

    def arrays(self) -> list[np.ndarray]:
        starts = [start + parts.first_pieces for start, parts in zip(self.first.offsets[:-1], self.parts, strict=True)]
        return [*super().arrays(), np.concatenate([*starts, self.first.offsets[-1:]])]

    def _share_out(self, row: int) -> list[tuple[int, int, slice]]:
        """Where two windows overlap, each tags its nearer half, so that a word has context on both sides."""
        room = self.tokenizer.room(self.form.max_length)
        first_pieces = self.parts[row].first_pieces
        starts = window_starts(len(self.first[row]), room)  # [windows]
        ends = starts + room
        middles = (ends[:-1] + starts[1:]) // 2  # [windows - 1] of the overlaps
        edges = [0, *np.searchsorted(first_pieces, middles).tolist(), len(first_pieces)]  # [windows + 1] in parts
        shares = zip(starts.tolist(), edges[:-1], edges[1:], strict=True)
        return [(row, start, slice(first, end)) for start, first, end in shares if first < end]


def _words_of(text: Sequence[str], parts_of: Callable[[str], WordParts]) -> tuple[Sequence[str], list[int] | None]:
    """A text as a list of words; and if it is a string, the character at which each starts."""
    if not isinstance(text, str):
        return text, None
    visible: list[Place] = [(start, end) for start, end in typed_words(text) if parts_of(text[start:end])]
    return [text[start:end] for start, end in visible], [start for start, _ in visible]


def _encode_words(tokenizer: Tokenizer, words: Iterable[str]) -> TokenStore:
    """A word that has no pieces, such as an invisible character, is [UNK], so that it too gets a tag."""
    store = TokenStore.of(tokenizer, map(tokenizer.as_word, words))
    is_empty = store.lengths == 0
    ids = np.insert(store.ids, store.offsets[:-1][is_empty], tokenizer.unk)
    inserted_before = np.append(0, is_empty.cumsum())  # [words + 1]
    return TokenStore(ids, store.offsets + inserted_before)


def _parts_of_list(word_pieces: np.ndarray, words: Iterable[WordParts]) -> Parts:
    """`word_pieces` has each word's first piece. That is its first part's too, even if the word is invisible."""
    pieces = []
    for first, parts in zip(word_pieces.tolist(), words, strict=True):
        pieces += [first, *(first + part.piece for part in parts[1:])]
    first_pieces = np.array(pieces, dtype=np.int64)
    starts_word = np.isin(first_pieces, word_pieces)
    return Parts(first_pieces, starts_word, is_attached=~starts_word)


def _parts_of_string(word_pieces: np.ndarray, word_starts: list[int], words: Iterable[WordParts]) -> Parts:
    rows = []
    for first, start, parts in zip(word_pieces.tolist(), word_starts, words, strict=True):
        rows += [(first + part.piece, start + part.start, start + part.end) for part in parts]
    table = np.array(rows, dtype=np.int64).reshape(-1, 3)
    first_pieces, places = table[:, 0], table[:, 1:]
    is_attached = np.zeros(len(places), dtype=bool)
    is_attached[1:] = places[1:, 0] == places[:-1, 1]
    return Parts(first_pieces, np.ones(len(places), dtype=bool), is_attached, places)
