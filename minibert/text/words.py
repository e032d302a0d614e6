"""Sequences that know which word each token is a piece of."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .sequences import Tokens, join, share_room
from .wordpiece import Tokenizer

Words = list[list[int]]  # each word's pieces


class Worded(NamedTuple):
    tokens: Tokens
    words: np.ndarray  # [length] each token's word, or -1 for [CLS] and [SEP]
    is_cut: bool


def split_words(tokenizer: Tokenizer, text: str, masks: bool) -> Words:
    """Words as BERT sees them: each punctuation mark is one too."""
    words: Words = []
    for piece in tokenizer.encode_masked(text) if masks and "[MASK]" in text else tokenizer.encode(text):
        if words and tokenizer.vocabulary[piece].startswith("##"):
            words[-1].append(piece)
        else:
            words.append([piece])
    return words


def given_words(tokenizer: Tokenizer, words: Sequence[str], masks: bool) -> Words:
    """One that has no pieces, such as an invisible character, is [UNK], so that every word has a token."""
    encode = tokenizer.encode_masked if masks else tokenizer.encode
    return [encode(word) or [tokenizer.unk] for word in words]


def worded(tokenizer: Tokenizer, parts: list[Words], max_length: int) -> Worded:
    """One text or a pair, cut to length as `Inputs` would."""
    ids = [[piece for word in words for piece in word] for words in parts]
    rooms = share_room(len(ids[0]), len(ids[1]), max_length - 3) if len(parts) == 2 else (max_length - 2,)
    owners = [-1]
    for words, room in zip(parts, rooms, strict=True):
        numbers = (number for number, word in enumerate(words, max(owners) + 1) for _ in word)
        owners += [*itertools.islice(numbers, room), -1]
    tokens = join(tokenizer, *(part[:room] for part, room in zip(ids, rooms, strict=True)))
    return Worded(tokens, np.array(owners), any(len(part) > room for part, room in zip(ids, rooms, strict=True)))
