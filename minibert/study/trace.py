"""One forward pass, with every value kept."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..fast.runtime import evaluating
from ..model.batch import Batch
from ..model.heads import ClassifierModel, Model
from ..text.sequences import Tokens
from ..text.wordpiece import Tokenizer
from .taps import reachable_names, tapped, unknown_value


@dataclass(frozen=True, eq=False)
class Trace:
    """Every value inside a model as it read one text, in fp32 and on the CPU. For T tokens and A heads of size D:

    trace["embeddings.word"], .position, .segment, .output                       [T, hidden]
    trace["layers.N.query"], .key, .value, .heads                                [A, T, D]
    trace["layers.N.scores"], .weights                                           [A, T, T]
    trace["layers.N.attention_output"], .after_attention, .feed_forward_output, .output    [T, hidden]
    trace["layers.N.activations"]                                                [T, feed-forward size]
    """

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
    def hidden_states(self) -> Tensor:
        """[layers + 1, tokens, hidden], from the embeddings up."""
        return torch.stack([self["embeddings.output"], *(self[f"layers.{n}.output"] for n in range(self.layers))])

    @functools.cached_property
    def attentions(self) -> Tensor:
        """[layers, heads, tokens, tokens]: row i is where token i looks."""
        return torch.stack([self[f"layers.{n}.weights"] for n in range(self.layers)])


def record(model: Model, tokenizer: Tokenizer, tokens: Tokens, absent: Collection[str] = ()) -> Trace:
    """`absent` names the parts whose weights are random, and whose logits therefore mean nothing."""
    values: dict[str, Tensor] = {}

    def keep(name: str, value: Tensor) -> Tensor:
        values[name] = value.cpu()
        return value

    batch = Batch.pack([tokens]).to(next(model.parameters()).device)
    keepers = {name: functools.partial(keep, name) for name in reachable_names(model.encoder)}
    with evaluating(model, gradients=False), tapped(model.encoder, keepers):
        if isinstance(model, ClassifierModel):
            logits = {"class_logits": model(batch)[0].cpu()}
        else:
            mlm, nsp = model(batch, batch.positions)
            logits = {} if "mlm" in absent else {"mlm_logits": mlm.cpu()}
            logits |= {} if "nsp" in absent or "pooler" in absent else {"nsp_logits": nsp[0].cpu()}
    ids = tokens.ids.tolist()
    pieces = [tokenizer.vocabulary[index] for index in ids]
    return Trace(pieces, ids, tokens.segments.tolist(), len(model.encoder.layers), values, **logits)
