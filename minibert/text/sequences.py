"""Word pieces to the sequences that BERT reads: special tokens, segments, truncation and windows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .wordpiece import Tokenizer

LONG_MODES = ("head", "tail", "head-tail", "windows")
Ids = Sequence[int] | np.ndarray


class Tokens(NamedTuple):
    ids: np.ndarray  # [length]
    segments: np.ndarray  # [length]


def join(tokenizer: Tokenizer, first: Ids, second: Ids | None = None) -> Tokens:
    """[CLS] first [SEP], or [CLS] first [SEP] second [SEP]."""
    split = len(first) + 2
    ids = np.full(split if second is None else split + len(second) + 1, tokenizer.sep, dtype=np.int64)
    ids[0] = tokenizer.cls
    ids[1 : split - 1] = first
    if second is not None:
        ids[split:-1] = second
    segments = np.zeros_like(ids)
    segments[split:] = 1
    return Tokens(ids, segments)


def join_cut(tokenizer: Tokenizer, first: Ids, second: Ids | None, max_length: int) -> Tokens:
    """As `join`, with the end of each text cut off where the sequence would be longer than `max_length`."""
    if second is None:
        return join(tokenizer, first[: tokenizer.room(max_length)])
    first_room, second_room = share_room(len(first), len(second), tokenizer.room(max_length, pair=True))
    return join(tokenizer, first[:first_room], second[:second_room])


def truncate(ids: np.ndarray, room: int, keep: str) -> np.ndarray:
    """At most `room` ids: the "head", the "tail", or some of each ("head-tail")."""
    if len(ids) <= room:
        return ids
    # Head and tail share the room as 128 + 382 do at BERT's full length.
    head = {"head": room, "tail": 0, "head-tail": round(room * 128 / 510)}[keep]
    return np.concatenate([ids[:head], ids[len(ids) - (room - head) :]])


def share_room(first: int, second: int, room: int) -> tuple[int, int]:
    """The room that each text of a pair gets. The longer is cut first, as in Google's code."""
    second = min(second, max(room // 2, room - first))
    return room - second, second


def window_starts(length: int, room: int, limit: int) -> np.ndarray:
    """Evenly spaced windows from the first token to the last, overlapping by a quarter or more.

    A text too long for `limit` such windows gets `limit`: they overlap less, and at last leave gaps.
    """
    if length <= room:
        return np.zeros(1, dtype=int)
    count = min(limit, 1 + math.ceil((length - room) / (room - room // 4)))
    return np.linspace(0, length - room, count).round().astype(int)


def windows(ids: np.ndarray, room: int, limit: int) -> list[np.ndarray]:
    return [ids[start : start + room] for start in window_starts(len(ids), room, limit)]
