"""One forward pass with every value kept, and if asked for, a metric's gradient at each."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ..errors import MinibertError
from ..model.batch import Batch
from ..model.heads import ClassifierModel, Model, TaggerModel
from ..runtime import evaluating
from ..text.sequences import Tokens
from ..text.wordpiece import Tokenizer
from .taps import by_sequence, reachable_names, tapped, unknown_value


@dataclass(frozen=True, eq=False)
class Trace:
    """Every value inside a model as it read one text, in fp32 and on the CPU. For T tokens and A heads of size D:

    trace["embeddings.word"], .position, .segment, .output                       [T, hidden]
    trace["layers.N.query"], .key, .value, .heads                                [A, T, D]
    trace["layers.N.scores"], .weights                                           [A, T, T]
    trace["layers.N.attention_output"], .after_attention, .feed_forward_output, .output    [T, hidden]
    trace["layers.N.pre_activations"], .activations                              [T, feed-forward size]
    """

    tokens: list[str]
    ids: list[int]
    segments: list[int]
    layers: int
    values: dict[str, Tensor] = field(repr=False)
    # None where the model has no such head.
    mlm_logits: Tensor | None = field(default=None, repr=False)  # [tokens, vocab]
    nsp_logits: Tensor | None = field(default=None, repr=False)  # [2]
    class_logits: Tensor | None = field(default=None, repr=False)  # [outputs]; of a tagger, [tokens, tags]
    # None unless a metric was given.
    metric: float | None = None
    gradients: dict[str, Tensor] | None = field(default=None, repr=False)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.values:
            raise unknown_value(name, self.layers)
        return self.values[name]

    def gradient(self, name: str) -> Tensor:
        """The gradient of the trace's metric at a value, shaped like `trace[name]`."""
        if self.gradients is None:
            raise MinibertError("this trace has no gradients: take it with a metric, as in trace(text, metric=...)")
        if name not in self.gradients:
            raise unknown_value(name, self.layers)
        return self.gradients[name]

    @functools.cached_property
    def hidden_states(self) -> Tensor:
        """[layers + 1, tokens, hidden], from the embeddings up."""
        return torch.stack([self["embeddings.output"], *(self[f"layers.{n}.output"] for n in range(self.layers))])

    @functools.cached_property
    def attentions(self) -> Tensor:
        """[layers, heads, tokens, tokens]: row i is where token i looks."""
        return torch.stack([self[f"layers.{n}.weights"] for n in range(self.layers)])


Metric = Callable[[Trace], Tensor]


@dataclass(frozen=True)
class Tracer:
    model: Model
    tokenizer: Tokenizer
    absent: Collection[str] = ()  # the parts whose weights are random, and whose logits therefore mean nothing
    rescaled: Callable[[Tensor], Tensor] = lambda outputs: outputs  # a regressor's, to its targets' units

    def trace(self, tokens: Tokens, metric: Metric | None = None) -> Trace:
        with evaluating(self.model, gradients=metric is not None):
            [trace], seen = self.run([tokens])
            if metric is None:
                return trace
            if not isinstance(result := metric(trace), Tensor) or result.numel() != 1 or not result.requires_grad:
                raise MinibertError("the metric must give one number, as a tensor made from the trace's own tensors")
            found = torch.autograd.grad(result, [value for (value,) in seen.values()], materialize_grads=True)
        logits = {name: getattr(trace, name) for name in ("mlm_logits", "nsp_logits", "class_logits")}
        return replace(
            trace,
            values={name: value.detach() for name, value in trace.values.items()},
            gradients={name: gradient.cpu() for name, gradient in zip(seen, found, strict=True)},
            metric=result.item(),
            **{name: value.detach() for name, value in logits.items() if value is not None},
        )

    def run(self, sequences: list[Tokens]) -> tuple[list[Trace], dict[str, list[Tensor]]]:
        """A trace of each sequence of one batch; and the values as the network had them, on its device."""
        model, seen = self.model, defaultdict(list)

        def keep(name: str, value: Tensor) -> Tensor:
            # A tensor of its own, which has a gradient even if the weights are frozen, or the value was patched in.
            kept = (
                value.view_as(value) if value.requires_grad else value.detach().requires_grad_(torch.is_grad_enabled())
            )
            seen[name].append(kept)
            return kept.clone()  # a module of the user's may write into it

        batch = Batch.pack(sequences).to(next(model.parameters()).device)
        with tapped(model.encoder, {name: functools.partial(keep, name) for name in reachable_names(model.encoder)}):
            logits = self._logits(batch)
        values = {name: by_sequence(name, [value.cpu() for value in seen[name]], batch.lengths) for name in seen}
        traces = []
        for index, tokens in enumerate(sequences):
            ids, own = tokens.ids.tolist(), {name: each[index] for name, each in values.items()}
            pieces, heads = [self.tokenizer.vocabulary[n] for n in ids], {name: logits[name][index] for name in logits}
            traces.append(Trace(pieces, ids, tokens.segments.tolist(), len(model.encoder.layers), own, **heads))
        return traces, seen

    def _logits(self, batch: Batch) -> dict[str, Any]:
        if isinstance(self.model, ClassifierModel):
            return {"class_logits": self.rescaled(self.model(batch)).cpu()}
        if isinstance(self.model, TaggerModel):
            return {"class_logits": self.model(batch).cpu().split(batch.lengths)}
        mlm, nsp = self.model(batch, torch.arange(len(batch.ids), device=batch.ids.device))
        logits: dict[str, Any] = {} if "mlm" in self.absent else {"mlm_logits": mlm.cpu().split(batch.lengths)}
        return logits | ({} if "nsp" in self.absent or "pooler" in self.absent else {"nsp_logits": nsp.cpu()})
