"""The words of a text, as BERT splits it, and sequences that know which word each token is a piece of."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .inputs import Text
from .sequences import NO_WORD, Ids, Tokens, cut_ends, join, join_cut, join_words
from .tokenizer import Tokenizer


class SplitText(NamedTuple):
    """A text's pieces and its words. A punctuation mark is a word too."""

    text: str
    ids: np.ndarray  # [pieces]
    words: np.ndarray  # [pieces] the number of each piece's word
    spans: np.ndarray  # [words, 2] where each word starts and ends in the text

    def span(self, word: int) -> tuple[int, int]:
        start, end = self.spans[word].tolist()
        return start, end

    def as_typed(self, word: int) -> str:
        start, end = self.span(word)
        return self.text[start:end]


class Worded(NamedTuple):
    """One sequence, with each token's word."""

    tokens: Tokens
    words: np.ndarray  # [length] counted on through both texts of a pair; NO_WORD at a special token
    is_cut: bool


def split_text(tokenizer: Tokenizer, text: str, *, masks: bool = False) -> SplitText:
    """With `masks`, "[MASK]" is the mask token, and a word."""
    ids, _, spans = tokenizer.locate(text, masks=masks)
    starts_word = np.ones(len(ids), dtype=bool)  # [pieces]
    starts_word[1:] = (spans[1:] != spans[:-1]).any(axis=1)
    words = starts_word.cumsum(dtype=np.int32) - 1
    return SplitText(text, ids, words, spans[starts_word])


def word_spans(tokenizer: Tokenizer, text: str) -> list[tuple[int, int]]:
    """Where each word starts and ends, with any last accent that an uncased model drops."""
    starts, ends = split_text(tokenizer, text).spans.T.tolist()
    return [(start, after_accents(text, end)) for start, end in zip(starts, ends, strict=True)]


def after_accents(text: str, end: int) -> int:
    """An uncased model drops accents, so a word's last ones lie beyond its last piece."""
    while end < len(text) and unicodedata.category(text[end]) == "Mn":
        end += 1
    return end


def read_text(tokenizer: Tokenizer, text: Text, max_length: int, *, masks: bool) -> Worded:
    """A text or a pair as one sequence, cut at the end if it is too long."""
    first = split_text(tokenizer, text if isinstance(text, str) else text[0], masks=masks)
    if isinstance(text, str):
        return _read_single(tokenizer, first.ids, first.words, max_length)
    second = split_text(tokenizer, text[1], masks=masks)
    tokens = join_cut(tokenizer, first.ids, second.ids, max_length)
    first_words, second_words = cut_ends(tokenizer, first.words, second.words, max_length)
    first_word_count = max(first_words, default=NO_WORD) + 1
    words = join_words(tokenizer, first_words, np.asarray(second_words) + first_word_count)
    is_cut = len(first.ids) + len(second.ids) > tokenizer.room(max_length, pair=True)
    return Worded(tokens, words, is_cut)


def read_words(tokenizer: Tokenizer, words: Sequence[str], max_length: int, *, masks: bool) -> Worded:
    """As `read_text`, for words that the user has split. One with no pieces is [UNK], so that each has a token."""
    encode = tokenizer.encode_masked if masks else tokenizer.encode
    ids: list[int] = []
    numbers: list[int] = []
    for number, word in enumerate(words):
        pieces = encode(tokenizer.as_word(word)) or [tokenizer.unk]
        ids += pieces
        numbers += [number] * len(pieces)
    return _read_single(tokenizer, ids, numbers, max_length)


def _read_single(tokenizer: Tokenizer, ids: Ids, words: Ids, max_length: int) -> Worded:
    room = tokenizer.room(max_length)
    return Worded(join(tokenizer, ids[:room]), join_words(tokenizer, words[:room]), is_cut=len(ids) > room)
