"""How a string falls into the words of a tagged corpus, and such a word into the parts that BERT takes for words."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .tokenizer import Tokenizer
from .words import after_accents, split_text

# People type these against a word, and tagged corpora have them as words of their own.
OPENING_MARKS = "([{\"'“‘„«¿¡"
CLOSING_MARKS = ".,;:!?)]}\"'”’»…"
POSSESSIVES = ("'s", "’s", "'S", "’S")

Place = tuple[int, int]  # where something starts and ends in a text


class Part(NamedTuple):
    """What BERT takes for a word, within a word of the user's."""

    piece: int  # its first, among the pieces of the user's word
    start: int  # in that word's characters
    end: int


WordParts = list[Part]


def word_parts(tokenizer: Tokenizer, word: str) -> WordParts:
    """The three parts of "Coca-Cola", or the one of "Paris". An invisible word has none."""
    if word.isascii() and word.isalnum():  # This is most words, and they need not be tokenized to tell.
        return [Part(0, 0, len(word))]
    in_sentence = tokenizer.as_word(word)
    split = split_text(tokenizer, in_sentence)
    first_pieces = np.searchsorted(split.words, range(len(split.spans))).tolist()
    places = (split.spans.astype(int) - (len(in_sentence) - len(word))).tolist()  # less any space put before it
    parts = zip(first_pieces, places, strict=True)
    return [Part(piece, start, after_accents(word, end)) for piece, (start, end) in parts if start < end]


def typed_words(text: str) -> Iterator[Place]:
    """A string's words as a tagged corpus would have them: `(Ada's)` is `(`, `Ada`, `'s` and `)`.

    To WordPiece that changes nothing. But to other tokenizers a comma after a space is another token than one after a
    letter, and a tagger that was trained on lists of words has seen the latter only inside a word.
    """
    for typed in re.finditer(r"\S+", text):
        start = typed.start()
        for word in _without_marks(typed[0]):
            yield start, start + len(word)
            start += len(word)


def _without_marks(typed: str) -> list[str]:
    """The word, with the marks before it and after it as words of their own. A run such as "..." stays one."""
    rest = typed.lstrip(OPENING_MARKS)
    word = rest.rstrip(CLOSING_MARKS)
    if not word or typed in POSSESSIVES:
        return [typed]
    before, after = typed.removesuffix(rest), rest.removeprefix(word)
    words = [word[:-2], word[-2:]] if word.endswith(POSSESSIVES) else [word]
    return [*before, *words, *("".join(run) for _, run in itertools.groupby(after))]
