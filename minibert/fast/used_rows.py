"""Most word embeddings get no gradient from a given dataset, so the optimizer need not visit them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..model import Batch, Embeddings
from ..runtime import Runtime, in_mode


class UsedRows(nn.Module):
    """Trains the rows of `used_ids`, and one more of ones. Weight decay shrinks that as it would each unused row."""

    def __init__(self, table: Tensor, used_ids: np.ndarray) -> None:
        super().__init__()
        self.table = table.detach()  # [vocab, hidden], as it was before training
        self.used_ids = torch.from_numpy(used_ids).long()
        self.slots = torch.full((len(table),), len(used_ids))  # [vocab] each id's row of `weight`
        self.slots[self.used_ids] = torch.arange(len(used_ids))
        ones = table.new_ones(1, table.shape[1])
        self.weight = nn.Parameter(torch.cat([self.table[self.used_ids], ones]))  # [used + 1, hidden]

    def forward(self, ids: Tensor) -> Tensor:
        slots = self.slots[ids]
        vectors = F.embedding(slots, self.weight)  # [tokens, hidden]
        is_used = slots < len(self.used_ids)
        if is_used.all():
            return vectors
        decayed = vectors.detach() * self.table[ids]  # Dev texts have words that training never meets.
        return torch.where(is_used[..., None], vectors, decayed)

    def whole_table(self, out: Tensor | None = None) -> Tensor:
        rows = self.weight.detach()
        trained, decay = rows[:-1], rows[-1]
        return torch.mul(self.table, decay, out=out).index_copy_(0, self.used_ids, trained)

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        destination[f"{prefix}weight"] = self.whole_table()


@contextmanager
def used_rows(embeddings: Embeddings, used_ids: np.ndarray) -> Iterator[None]:
    """Inside the block, `embeddings.word` is a `UsedRows`. Afterwards the whole table holds what it has learned."""
    whole = embeddings.word
    rows = UsedRows(whole.weight, used_ids).train(whole.training)
    if not _can_stand_in(rows, embeddings, used_ids):
        yield
        return
    try:
        with _as_word_table(rows, embeddings):
            yield
    finally:
        rows.whole_table(out=rows.table)


@contextmanager
def _as_word_table(rows: UsedRows, embeddings: Embeddings) -> Iterator[None]:
    whole = embeddings.word
    embeddings.add_module("word", rows)
    try:
        yield
    finally:
        embeddings.word = whole


@torch.no_grad()
def _can_stand_in(rows: UsedRows, embeddings: Embeddings, used_ids: np.ndarray) -> bool:
    """An edited `Embeddings.forward` may do more with its table than look ids up, and then it needs the whole one."""
    ids = used_ids[-2:]
    batch = Batch.pack([(ids, np.zeros_like(ids))])
    cpu = Runtime.choose("cpu", "fp32")
    with in_mode(embeddings, training=True):
        with cpu.own_randomness():
            expected = embeddings(batch)
        with cpu.own_randomness(), _as_word_table(rows, embeddings):
            try:
                return torch.equal(embeddings(batch), expected)
            except (AttributeError, IndexError, RuntimeError):
                return False
