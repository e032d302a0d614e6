"""A tagger's inputs: texts given as words. A long one is read in windows, and each word is tagged from exactly one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .inputs import InputFormat, Inputs
from .sequences import Tokens, join, window_starts
from .store import TokenStore
from .wordpiece import Tokenizer


class Window(NamedTuple):
    """One sequence of a text."""

    row: int
    tokens: Tokens
    words: slice  # those of the text's words that are tagged from this window
    firsts: np.ndarray  # [words] the place of each one's first piece in `tokens`


class WordInputs(Inputs):
    """Tokenized lists of words. Their windows are numbered on through all the texts."""

    def __init__(self, texts: Sequence[Sequence[str]], form: InputFormat, tokenizer: Tokenizer) -> None:
        super().__init__([], form, tokenizer, [])
        words = _encode_words(tokenizer, (word for text in texts for word in text))
        self.word_starts = words.offsets  # [words + 1] among the ids
        self.first_words = np.cumsum([0, *map(len, texts)])  # [texts + 1]
        self.first = TokenStore(words.ids, self.word_starts[self.first_words])

        self._windows: list[tuple[int, int, slice]] = []  # each one's row, its first piece there, and its words
        first_windows = [0]
        for row in range(len(texts)):
            self._windows += self._share_out(row)
            first_windows.append(len(self._windows))
        self._first_windows = np.array(first_windows)  # [texts + 1]

    def windows_of(self, rows: Iterable[int]) -> list[int]:
        """The numbers of some rows' windows."""
        return [number for row in rows for number in range(self._first_windows[row], self._first_windows[row + 1])]

    def window(self, number: int) -> Window:
        row, start, words = self._windows[number]
        end = start + self.tokenizer.room(self.form.max_length)
        tokens = join(self.tokenizer, self.first[row][start:end])
        firsts = self._first_pieces(row)[words] - start + 1  # [CLS] comes before them.
        return Window(row, tokens, words, firsts)

    def count_cut(self) -> int:
        """There is no limit on the number of windows, so nothing is cut."""
        return 0

    def arrays(self) -> list[np.ndarray]:
        return [*super().arrays(), self.word_starts]

    def _first_pieces(self, row: int) -> np.ndarray:  # [words]
        """Where each of a text's words starts among that text's pieces."""
        return self.word_starts[self.first_words[row] : self.first_words[row + 1]] - self.first.offsets[row]

    def _share_out(self, row: int) -> list[tuple[int, int, slice]]:
        """Where two windows overlap, each tags its nearer half, so that a word has context on both sides."""
        room = self.tokenizer.room(self.form.max_length)
        first_pieces = self._first_pieces(row)
        starts = window_starts(len(self.first[row]), room)  # [windows]
        ends = starts + room
        middles = (ends[:-1] + starts[1:]) // 2  # [windows - 1] of the overlaps
        edges = [0, *np.searchsorted(first_pieces, middles).tolist(), len(first_pieces)]  # [windows + 1] in words
        shares = zip(starts.tolist(), edges[:-1], edges[1:], strict=True)
        return [(row, start, slice(first, end)) for start, first, end in shares if first < end]


def _encode_words(tokenizer: Tokenizer, words: Iterable[str]) -> TokenStore:
    """A word that has no pieces, such as an invisible character, is [UNK], so that it too gets a tag."""
    store = TokenStore.of(tokenizer, map(tokenizer.as_word, words))
    is_empty = store.lengths == 0
    ids = np.insert(store.ids, store.offsets[:-1][is_empty], tokenizer.unk)
    inserted_before = np.append(0, is_empty.cumsum())  # [words + 1]
    return TokenStore(ids, store.offsets + inserted_before)
