"""oneDNN builds and keeps a kernel for each number of tokens that it meets, so a batch is filled to a round number."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..model import Batch, Encoder

ROW_STEP = 8


class FilledBatch(Batch):
    """A batch whose last sequence is filler."""


def without_filler(batch: Batch) -> tuple[int, ...]:
    """The lengths of the sequences that somebody asked for."""
    return batch.lengths[:-1] if isinstance(batch, FilledBatch) else batch.lengths


def filled(encoder: Encoder, step: int, batch: Batch, rows: Tensor | None = None) -> Tensor:
    """`encoder(batch, rows)`. The filler is one more sequence, which attention keeps apart and nothing reads."""
    tokens = len(batch.ids)
    step = max(step, 2 ** (tokens.bit_length() - 6))  # A large batch takes coarser steps, and grows by 3% at most.
    spare = -tokens % step
    if spare:
        batch = _with_filler(batch, spare)
    if rows is None:
        return type(encoder).forward(encoder, batch)[:tokens]

    indices = torch.arange(tokens)[rows]  # `rows` may be a mask, or count from the end.
    spare_rows = -len(indices) % ROW_STEP
    x = type(encoder).forward(encoder, batch, F.pad(indices, (0, spare_rows)))
    return x[: len(indices)]


def _with_filler(batch: Batch, length: int) -> FilledBatch:
    zeros = batch.ids.new_zeros(length)
    return FilledBatch(
        ids=torch.cat([batch.ids, zeros]),
        segments=torch.cat([batch.segments, zeros]),
        positions=torch.cat([batch.positions, zeros]),
        owners=torch.cat([batch.owners, zeros + len(batch.lengths)]),
        offsets=torch.cat([batch.offsets, batch.offsets[-1:] + length]),
        lengths=(*batch.lengths, length),
        longest=max(batch.longest, length),
    )
