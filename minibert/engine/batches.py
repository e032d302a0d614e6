"""Sequences to batches on a device, in a small number of shapes.

oneDNN builds a kernel, and CUDA records a graph, for each number of tokens that it meets. So a batch is filled up
to a round number with one extra sequence. Attention keeps that sequence apart, and nothing reads its output.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ..model.batch import Batch
from ..text.sequences import Tokens

Movable = TypeVar("Movable", Batch, Tensor)


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def pack(sequences: Sequence[Tokens], step: int) -> Batch:
    """A batch whose last sequence is 1 to `step` filler tokens, so that the total is a multiple of `step`."""
    filler = np.zeros(step - sum(len(tokens.ids) for tokens in sequences) % step, dtype=np.int64)
    return Batch.pack([*sequences, (filler, filler)])


def pack_for_graph(sequences: Sequence[Tokens], max_positions: int) -> Batch:
    """Coarser steps, of 3 to 6% of a large batch, and a `longest` that seldom changes."""
    total = sum(len(tokens.ids) for tokens in sequences)
    batch = pack(sequences, min(max(64, 2 ** (total.bit_length() - 5)), 256, max_positions))
    return batch._replace(longest=round_up(batch.longest, 128))


def window_table(documents: Sequence[Sequence[Tokens]]) -> Tensor:
    """[documents, windows]: each document's sequences. The last is repeated to fill a row, which no maximum sees."""
    counts = np.array([len(document) for document in documents])[:, None]
    firsts = counts.cumsum(axis=0) - counts
    return torch.from_numpy(firsts + np.minimum(np.arange(counts.max()), counts - 1))


def move(value: Movable, device: torch.device) -> Movable:
    if isinstance(value, Batch):
        return Batch._make(move(field, device) if isinstance(field, Tensor) else field for field in value)
    if device.type == "cuda":  # a copy from pinned memory does not make the host wait
        return value.pin_memory().to(device, non_blocking=True)
    return value.to(device)
