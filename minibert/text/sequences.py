"""Word pieces to the sequences that BERT reads: special tokens, segments, truncation and windows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .tokenizer import Tokenizer

LONG_MODES = ("head", "tail", "head-tail", "windows")
HEAD_SHARE = 128 / 510  # of the room under "head-tail": 128 + 382 tokens, at BERT's full length
NO_WORD = -1
Ids = Sequence[int] | np.ndarray


class Tokens(NamedTuple):
    """One sequence, with its special tokens."""

    ids: np.ndarray  # [length]
    segments: np.ndarray  # [length] 0 in sentence A; 1 in sentence B, if the model has segments


def join(tokenizer: Tokenizer, first: Ids, second: Ids | None = None) -> Tokens:
    """[CLS] first [SEP], or [CLS] first [SEP] second [SEP]. RoBERTa's pair is <s> first </s> </s> second </s>."""
    ids = _lay_out(first, second, tokenizer.cls, tokenizer.sep, tokenizer.separators)
    segments = np.zeros_like(ids)
    segments[tokenizer.second_start(len(first)) :] = tokenizer.second_segment
    return Tokens(ids, segments)


def join_words(tokenizer: Tokenizer, first: Ids, second: Ids | None = None) -> np.ndarray:
    """As `join`, for the number of each piece's word: [length], with NO_WORD at the special tokens."""
    return _lay_out(first, second, NO_WORD, NO_WORD, tokenizer.separators)


def which_text(tokenizer: Tokenizer, first: Ids, second: Ids | None = None) -> np.ndarray:
    """[length]: 0 in sentence A and 1 in sentence B, as BERT's segments are, whether or not the model has any."""
    length = len(join_words(tokenizer, first, second))
    return (np.arange(length) >= tokenizer.second_start(len(first))).astype(np.int64)


def _lay_out(first: Ids, second: Ids | None, cls: int, sep: int, separators: int) -> np.ndarray:
    parts = [[cls], first, [sep]] if second is None else [[cls], first, [sep] * separators, second, [sep]]
    return np.concatenate(parts, dtype=np.int64, casting="unsafe")  # NumPy takes an empty list for floats.


def join_cut(tokenizer: Tokenizer, first: Ids, second: Ids | None, max_length: int) -> Tokens:
    """As `join`, with the end of each text cut off where the sequence would be longer than `max_length`."""
    return join(tokenizer, *cut_ends(tokenizer, first, second, max_length))


def cut_ends(tokenizer: Tokenizer, first: Ids, second: Ids | None, max_length: int) -> tuple[Ids, Ids | None]:
    """As much of the start of a text, or of each text of a pair, as fits in a sequence."""
    if second is None:
        return first[: tokenizer.room(max_length)], None
    first_room, second_room = share_room(len(first), len(second), tokenizer.room(max_length, pair=True))
    return first[:first_room], second[:second_room]


def truncate(ids: np.ndarray, room: int, keep: str) -> np.ndarray:
    """At most `room` ids: the "head", the "tail", or some of each ("head-tail")."""
    if len(ids) <= room:
        return ids
    head = {"head": room, "tail": 0, "head-tail": round(room * HEAD_SHARE)}[keep]
    tail = room - head
    return np.concatenate([ids[:head], ids[len(ids) - tail :]])


def share_room(first: int, second: int, room: int) -> tuple[int, int]:
    """The room that each text of a pair gets, given their lengths. The longer is cut first, as in Google's code."""
    second_room = min(second, max(room // 2, room - first))
    return room - second_room, second_room


def window_starts(length: int, room: int, limit: int | None = None) -> np.ndarray:
    """Evenly spaced windows from the first token to the last, overlapping by a quarter or more.

    A text too long for `limit` such windows gets `limit`: they overlap less, and at last leave gaps.
    """
    if length <= room:
        return np.zeros(1, dtype=int)
    stride = room - room // 4
    count = 1 + math.ceil((length - room) / stride)
    if limit is not None:
        count = min(count, limit)
    return np.linspace(0, length - room, count).round().astype(int)


def windows(ids: np.ndarray, room: int, limit: int) -> list[np.ndarray]:
    """Sliding windows of `room` ids each."""
    return [ids[start : start + room] for start in window_starts(len(ids), room, limit)]
