"""oneDNN builds a kernel for each number of tokens that it meets, so a batch is filled up to a round number."""

import torch
from torch import Tensor

from ..model import Batch, Encoder


def filled(encoder: Encoder, step: int, batch: Batch, rows: Tensor | None = None) -> Tensor:
    """`encoder(batch, rows)`. The filler is one more sequence, which attention keeps apart and nothing reads."""
    count = len(batch.ids)
    if not (spare := -count % step):
        return Encoder.forward(encoder, batch, rows)
    zeros = batch.ids.new_zeros(spare)
    longer = Batch(
        ids=torch.cat([batch.ids, zeros]),
        segments=torch.cat([batch.segments, zeros]),
        positions=torch.cat([batch.positions, zeros]),
        owners=torch.cat([batch.owners, zeros + len(batch.lengths)]),
        offsets=torch.cat([batch.offsets, batch.offsets[-1:] + spare]),
        lengths=(*batch.lengths, spare),
        longest=max(batch.longest, spare),
    )
    if rows is None:
        return Encoder.forward(encoder, longer)[:count]
    return Encoder.forward(encoder, longer, torch.arange(count)[rows])  # `rows` may be a mask, or count from the end
