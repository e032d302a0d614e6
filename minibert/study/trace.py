"""One forward pass, with every value kept."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..engine.batches import move
from ..model.batch import Batch
from ..model.heads import ClassifierModel, Model
from ..text.sequences import Tokens
from ..text.wordpiece import Tokenizer
from .taps import tapped, unknown_value, value_names


@dataclass(frozen=True, eq=False)
class Trace:
    """`trace[name]` is any value; docs/tour.md lists the names and shapes. Tensors are fp32, on the CPU."""

    tokens: list[str]
    ids: list[int]
    segments: list[int]
    layers: int
    values: dict[str, Tensor] = field(repr=False)
    # None where the model has no such head.
    mlm_logits: Tensor | None = field(default=None, repr=False)  # [tokens, vocab]
    nsp_logits: Tensor | None = field(default=None, repr=False)  # [2]
    class_logits: Tensor | None = field(default=None, repr=False)  # [outputs]

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.values:
            raise unknown_value(name, self.layers)
        return self.values[name]

    @functools.cached_property
    def hidden_states(self) -> Tensor:  # [layers + 1, tokens, hidden]
        return torch.stack([self["embeddings.output"], *(self[f"layers.{n}.output"] for n in range(self.layers))])

    @functools.cached_property
    def attentions(self) -> Tensor:  # [layers, heads, tokens, tokens]
        return torch.stack([self[f"layers.{n}.weights"] for n in range(self.layers)])


@torch.no_grad()
def record(model: Model, tokenizer: Tokenizer, tokens: Tokens, absent: Collection[str] = ()) -> Trace:
    """`absent` names the parts whose weights are random, and whose logits therefore mean nothing."""
    values: dict[str, Tensor] = {}

    def keep(name: str, value: Tensor) -> Tensor:
        values[name] = value.cpu()
        return value

    batch = move(Batch.pack([tokens]), next(model.parameters()).device)
    with tapped(model.encoder, {name: functools.partial(keep, name) for name in value_names(model.config.layers)}):
        if isinstance(model, ClassifierModel):
            logits = {"class_logits": model(batch)[0].cpu()}
        else:
            mlm, nsp = model(batch, batch.positions)
            logits = {} if "mlm" in absent else {"mlm_logits": mlm.cpu()}
            logits |= {} if "nsp" in absent or "pooler" in absent else {"nsp_logits": nsp[0].cpu()}
    ids = tokens.ids.tolist()
    pieces = [tokenizer.vocabulary[index] for index in ids]
    return Trace(pieces, ids, tokens.segments.tolist(), model.config.layers, values, **logits)
