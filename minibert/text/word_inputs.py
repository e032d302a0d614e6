"""Texts given as words, for a tagger. A long one is read in windows, and each word belongs to exactly one."""

import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .inputs import InputFormat, Inputs
from .sequences import Tokens, join, window_starts
from .store import TokenStore
from .wordpiece import Tokenizer


class Window(NamedTuple):
    row: int
    tokens: Tokens
    words: slice  # those of the text's words that are tagged from this window
    firsts: np.ndarray  # [words] the place of each one's first piece in `tokens`


class WordInputs(Inputs):
    def __init__(self, texts: Sequence[Sequence[str]], form: InputFormat, tokenizer: Tokenizer) -> None:
        super().__init__([], form, tokenizer, [])
        pieces = TokenStore.of(tokenizer, (word for text in texts for word in text))
        # A word that has no pieces, such as an invisible character, is [UNK], so that it too gets a tag.
        is_empty = pieces.lengths == 0
        ids = np.insert(pieces.ids, pieces.offsets[:-1][is_empty], tokenizer.unk)
        self.word_starts = pieces.offsets + np.append(0, is_empty.cumsum())  # [words + 1] in `ids`
        self.first_words = np.cumsum([0, *map(len, texts)])  # [texts + 1]
        self.first = TokenStore(ids, self.word_starts[self.first_words])
        # Of each window: its row, its first token in that text, and the words that it tags.
        self.table = [(row, *window) for row in range(len(texts)) for window in self._share_out(row)]
        self.first_windows = np.searchsorted([row for row, *_ in self.table], np.arange(len(texts) + 1))

    def windows_of(self, rows: Iterable[int]) -> list[int]:
        return [number for row in rows for number in range(self.first_windows[row], self.first_windows[row + 1])]

    def window(self, number: int) -> Window:
        row, start, words = self.table[number]
        tokens = join(self.tokenizer, self.first[row][start : start + self.form.max_length - 2])
        firsts = self._word_starts(row)[words] - self.first.offsets[row] - start
        return Window(row, tokens, words, firsts + 1)  # after [CLS]

    def count_cut(self) -> int:
        return 0

    def arrays(self) -> list[np.ndarray]:
        return [*super().arrays(), self.word_starts]

    def _word_starts(self, row: int) -> np.ndarray:
        return self.word_starts[self.first_words[row] : self.first_words[row + 1]]

    def _share_out(self, row: int) -> list[tuple[int, slice]]:
        """Where two windows overlap, each tags its nearer half, so that a word has context on both sides."""
        room, firsts = self.form.max_length - 2, self._word_starts(row) - self.first.offsets[row]
        starts = window_starts(len(self.first[row]), room, sys.maxsize)
        edges = [0, *np.searchsorted(firsts, (starts[:-1] + room + starts[1:]) // 2).tolist(), len(firsts)]
        shares = zip(starts.tolist(), edges[:-1], edges[1:], strict=True)
        return [(start, slice(first, last)) for start, first, last in shares if first < last]


def word_spans(tokenizer: Tokenizer, text: str) -> list[tuple[int, int]]:
    """The characters of each word, as BERT splits a text: a punctuation mark is a word too."""
    spans = []
    for start, end in dict.fromkeys(tokenizer.word_spans(text)):
        while end < len(text) and unicodedata.category(text[end]) == "Mn":  # an accent that an uncased model drops
            end += 1
        spans.append((start, end))
    return spans
