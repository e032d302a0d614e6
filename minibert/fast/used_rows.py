"""Most word embeddings get no gradient from a given dataset, so the optimizer need not visit them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..model import Embeddings


class UsedRows(nn.Module):
    """Trains the rows of `used_ids`, and one more of ones. Weight decay shrinks that as it would each unused row."""

    def __init__(self, table: Tensor, used_ids: np.ndarray) -> None:
        super().__init__()
        self.table, self.used = table.detach(), torch.from_numpy(used_ids)
        self.slots = torch.full((len(table),), len(used_ids)).index_copy_(0, self.used, torch.arange(len(used_ids)))
        self.weight = nn.Parameter(torch.cat([self.table[self.used], table.new_ones(1, table.shape[1])]))

    def forward(self, ids: Tensor) -> Tensor:
        slots = self.slots[ids]
        vectors = F.embedding(slots, self.weight)  # [tokens, hidden]
        if self.training:
            return vectors
        return torch.where(slots[:, None] < len(self.used), vectors, vectors * self.table[ids])  # dev texts have others

    def whole_table(self, out: Tensor | None = None) -> Tensor:
        rows = self.weight.detach()
        return torch.mul(self.table, rows[-1], out=out).index_copy_(0, self.used, rows[:-1])

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[f"{prefix}weight"] = self.whole_table()


@contextmanager
def used_rows(embeddings: Embeddings, used_ids: np.ndarray) -> Iterator[None]:
    whole, rows = embeddings.word, UsedRows(embeddings.word.weight, used_ids)
    embeddings.add_module("word", rows.train(whole.training))
    try:
        yield
    finally:
        rows.whole_table(out=rows.table)
        embeddings.word = whole
