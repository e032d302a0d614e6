"""oneDNN builds and keeps a kernel for each number of tokens that it meets, so a batch is filled to a round number."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..model import Batch, Encoder


def filled(encoder: Encoder, step: int, batch: Batch, rows: Tensor | None = None) -> Tensor:
    """`encoder(batch, rows)`. The filler is one more sequence, which attention keeps apart and nothing reads."""
    count = len(batch.ids)
    spare = -count % max(step, 2 ** (count.bit_length() - 6))  # coarser for large batches, which stay within 3%
    longer = _lengthened(batch, spare) if spare else batch
    if rows is None:
        return Encoder.forward(encoder, longer)[:count]
    rows = torch.arange(count)[rows]  # it may be a mask, or count from the end
    return Encoder.forward(encoder, longer, F.pad(rows, (0, -len(rows) % 8)))[: len(rows)]


def _lengthened(batch: Batch, spare: int) -> Batch:
    zeros = batch.ids.new_zeros(spare)
    return Batch(
        ids=torch.cat([batch.ids, zeros]),
        segments=torch.cat([batch.segments, zeros]),
        positions=torch.cat([batch.positions, zeros]),
        owners=torch.cat([batch.owners, zeros + len(batch.lengths)]),
        offsets=torch.cat([batch.offsets, batch.offsets[-1:] + spare]),
        lengths=(*batch.lengths, spare),
        longest=max(batch.longest, spare),
    )
