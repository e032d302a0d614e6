"""BERT's tokenizer written out for study: normalise, split into words, split each word into pieces.

A property test holds it to the same ids as `wordpiece.py`.
"""

import unicodedata
from collections.abc import Container
from typing import NamedTuple

from .boundaries import is_chinese, is_punctuation
from .sequences import join
from .tokenizer import Tokenizer
from .wordpiece import MAX_WORD_LENGTH, Normalization, WordPiece


def normalize(text: str, rules: Normalization) -> str:
    """Make all white space plain, drop invisible characters, and apply the model's own rules."""
    kept = []
    for char in text:
        if char in "\t\n\r" or unicodedata.category(char).startswith("Z"):
            kept.append(" ")
        elif char == "\ufffd" or unicodedata.category(char) in ("Cc", "Cf", "Co", "Cs"):
            continue  # It is invisible, or broken.
        elif rules.split_chinese and is_chinese(char):
            kept.append(f" {char} ")  # Chinese has no spaces, so each character counts as a word.
        else:
            kept.append(char)
    text = "".join(kept)
    if rules.strip_accents:  # NFD writes "é" as "e" and a separate mark.
        text = "".join(char for char in unicodedata.normalize("NFD", text) if unicodedata.category(char) != "Mn")
    if rules.lowercase:  # One character at a time, or a Greek Σ would be lowered differently at a word's end.
        text = "".join(char.lower() for char in text)
    return text


def split_words(text: str) -> list[str]:
    """Split at spaces, with each punctuation mark a word of its own."""
    spaced = []
    for char in text:
        spaced.append(f" {char} " if is_punctuation(char) else char)
    return "".join(spaced).split()


def split_pieces(word: str, vocabulary: Container[str]) -> list[str]:
    """Take the longest start of the word that is in the vocabulary, and go on with the rest."""
    if len(word) > MAX_WORD_LENGTH:
        return ["[UNK]"]
    pieces: list[str] = []
    while word:
        prefix = "##" if pieces else ""  # marks a piece that continues a word
        length = len(word)
        while length > 0 and prefix + word[:length] not in vocabulary:
            length -= 1
        if length == 0:
            return ["[UNK]"]  # It stands for the whole word, even if the word's start was found.
        pieces.append(prefix + word[:length])
        word = word[length:]
    return pieces


class Step(NamedTuple):
    rest: str  # what was left of the word
    piece: str  # the longest piece that begins it


class SplitWord(NamedTuple):
    text: str
    steps: list[Step]  # one for each of its pieces; none if the word is unknown
    is_unknown: bool  # no run of pieces spells it


class Tokenization(NamedTuple):
    """Each stage on the way from a text to its ids, as `minibert tokenize` shows them."""

    normalized: str
    words: list[SplitWord]
    tokens: list[str]  # with the special tokens
    ids: list[int]
    unknown_token: str  # what an unknown word becomes


def step_by_step(tokenizer: Tokenizer, text: str) -> Tokenization:
    """Only WordPiece is written out here. Of any other tokenizer there are the tokens, and no steps."""
    normalized, words = text, []
    if isinstance(tokenizer, WordPiece):
        normalized = normalize(text, tokenizer.normalization)
        words = [_split_in_steps(word, tokenizer.ids) for word in split_words(normalized)]
    ids = join(tokenizer, tokenizer.encode(text)).ids.tolist()
    return Tokenization(normalized, words, tokenizer.show_all(ids), ids, tokenizer.show(tokenizer.unk))


def _split_in_steps(word: str, vocabulary: Container[str]) -> SplitWord:
    pieces = split_pieces(word, vocabulary)
    if pieces == ["[UNK]"]:
        return SplitWord(word, [], is_unknown=True)
    steps = []
    rest = word
    for piece in pieces:
        steps.append(Step(rest, piece))
        rest = rest.removeprefix(piece.removeprefix("##"))
    return SplitWord(word, steps, is_unknown=False)
