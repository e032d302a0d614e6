"""A batch is its sequences laid end to end, with no padding.

ids        [CLS]  good  [SEP] [CLS]  not  bad  [SEP]
positions    0     1      2     0     1    2     3
owners       0     0      0     1     1    1     1
offsets      0                  3                      7
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Batch(NamedTuple):
    """Sequences laid end to end, as the encoder reads them. `Bert.batch` makes one from texts."""

    ids: Tensor  # [tokens] rows of the vocabulary
    segments: Tensor  # [tokens] 0 in sentence A, 1 in sentence B
    positions: Tensor  # [tokens] counted from the start of each sequence
    owners: Tensor  # [tokens] the sequence that each token belongs to
    offsets: Tensor  # [sequences + 1] where each sequence begins, and where the last one ends
    # Plain numbers, because reading a tensor would make the host wait for the GPU.
    lengths: tuple[int, ...]
    longest: int

    @staticmethod
    def pack(sequences: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Batch":
        """Join sequences, each given as (ids, segments)."""
        lengths = tuple(len(ids) for ids, _ in sequences)
        offsets = np.cumsum((0, *lengths))
        owners = np.repeat(np.arange(len(lengths)), lengths)
        return Batch(
            ids=torch.from_numpy(np.concatenate([ids for ids, _ in sequences])).long(),
            segments=torch.from_numpy(np.concatenate([segments for _, segments in sequences])).long(),
            positions=torch.from_numpy(np.arange(len(owners)) - offsets[owners]).long(),
            owners=torch.from_numpy(owners).long(),
            offsets=torch.from_numpy(offsets).int(),
            lengths=lengths,
            longest=max(lengths),
        )

    def to(self, device: torch.device | str) -> "Batch":
        """The same batch on another device."""
        return Batch._make(send(field, device) if isinstance(field, Tensor) else field for field in self)

    @property
    def first_rows(self) -> Tensor:  # [sequences] each [CLS]
        return self.offsets[:-1].long()

    @property
    def last_rows(self) -> Tensor:  # [sequences] each final [SEP]
        return self.offsets[1:].long() - 1


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """`tensor.to(device)`, but the host does not wait for a GPU to finish its earlier work."""
    if tensor.is_cpu and torch.device(device).type not in ("cpu", "mps", "meta"):
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
