"""One forward pass with every value kept, and if asked for, a metric's gradient at each."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..errors import MinibertError
from ..model.attention import Attention
from ..model.batch import Batch
from ..model.heads import Model, PretrainingModel
from ..runtime import evaluating
from ..text.sequences import Tokens
from ..text.tokenizer import Tokenizer
from .taps import by_sequence, reachable, tapped
from .values import unknown_value

MAX_ATTENTION_BYTES = 4 * 2**30  # of one trace. It grows as the square of the length, and ModernBERT reads 8,192.


@dataclass(frozen=True, eq=False)
class Trace:
    """Every value inside a model as it read one text, in fp32 and on the CPU. For T tokens and A heads of size D:

    trace["embeddings.word"], .position, .segment, .output                       [T, hidden]
    trace["layers.N.query"], .key, .value, .heads                                [A, T, D]
    trace["layers.N.scores"], .weights                                           [A, T, T]
    trace["layers.N.attention_output"], .after_attention, .feed_forward_output, .output    [T, hidden]
    trace["layers.N.pre_activations"], .activations                              [T, feed-forward size]

    A model lacks the values that it does not compute as BERT does, and asking for one says why. In ModernBERT, the
    queries and keys are already turned by their positions, and the scores are those before any window is applied.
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
        outputs = [self[f"layers.{layer}.output"] for layer in range(self.layers)]
        return torch.stack([self["embeddings.output"], *outputs])

    @functools.cached_property
    def attentions(self) -> Tensor:
        """[layers, heads, tokens, tokens]: row i is where token i looks."""
        return torch.stack([self[f"layers.{layer}.weights"] for layer in range(self.layers)])


Metric = Callable[[Trace], Tensor]


@dataclass(frozen=True)
class Tracer:
    """A network, with what a trace must know of it."""

    model: Model
    tokenizer: Tokenizer
    absent: Collection[str] = ()  # the parts whose weights are random, and whose logits therefore mean nothing
    rescaled: Callable[[Tensor], Tensor] = lambda outputs: outputs  # a regressor's outputs, to its targets' units

    def check_length(self, length: int) -> None:
        """Refuse a sequence whose scores and weights would fill the memory."""
        heads = sum(module.heads for module in self.model.encoder.modules() if isinstance(module, Attention))
        bytes_per_pair = heads * 2 * 4  # For each pair of tokens, a head has a score and a weight in fp32.
        if bytes_per_pair * length**2 > MAX_ATTENTION_BYTES:
            longest = math.isqrt(MAX_ATTENTION_BYTES // bytes_per_pair)
            raise MinibertError(
                f"the attention of {length:,} tokens would take {bytes_per_pair * length**2 / 2**30:.1f} GB: "
                f"shorten the text to {longest:,} tokens, or ask `activations` for the values that you need"
            )

    def trace(self, tokens: Tokens, metric: Metric | None = None) -> Trace:
        self.check_length(len(tokens.ids))
        with evaluating(self.model, gradients=metric is not None):
            [trace], seen = self.run([tokens])
            if metric is None:
                return trace
            result = metric(trace)
            if not isinstance(result, Tensor) or result.numel() != 1 or not result.requires_grad:
                raise MinibertError("the metric must give one number, as a tensor made from the trace's own tensors")
            gradients = torch.autograd.grad(result, [values[0] for values in seen.values()], materialize_grads=True)
        return replace(
            trace,
            values={name: value.detach() for name, value in trace.values.items()},
            mlm_logits=_detached(trace.mlm_logits),
            nsp_logits=_detached(trace.nsp_logits),
            class_logits=_detached(trace.class_logits),
            metric=result.item(),
            gradients={name: gradient.cpu() for name, gradient in zip(seen, gradients, strict=True)},
        )

    def run(self, sequences: list[Tokens]) -> tuple[list[Trace], dict[str, list[Tensor]]]:
        """A trace of each sequence of one batch; and the values as the network had them, on its device."""
        encoder = self.model.encoder
        seen: dict[str, list[Tensor]] = defaultdict(list)

        def keep(name: str, value: Tensor) -> Tensor:
            # A tensor of its own has a gradient even if the weights are frozen, or the value was patched in.
            if value.requires_grad:
                kept = value.view_as(value)
            else:
                kept = value.detach().requires_grad_(torch.is_grad_enabled())
            seen[name].append(kept)
            return kept.clone()  # A module of the user's may write into what it is given.

        batch = Batch.pack(sequences).to(next(self.model.parameters()).device)
        misnamed: set[str] = set()
        with tapped(encoder, {name: functools.partial(keep, name) for name in reachable(encoder)}, misnamed=misnamed):
            logits = self._logits(batch)
        for name in misnamed:
            seen.pop(name, None)

        values = {name: by_sequence(name, [value.cpu() for value in seen[name]], batch.lengths) for name in seen}
        traces = []
        for index, tokens in enumerate(sequences):
            own_logits = {head: each[index] for head, each in logits.items()}
            trace = Trace(
                tokens=self.tokenizer.show_all(tokens.ids.tolist()),
                ids=tokens.ids.tolist(),
                segments=tokens.segments.tolist(),
                layers=len(encoder.layers),
                values={name: each[index] for name, each in values.items()},
                mlm_logits=own_logits.get("mlm_logits"),
                nsp_logits=own_logits.get("nsp_logits"),
                class_logits=own_logits.get("class_logits"),
            )
            traces.append(trace)
        return traces, seen

    def _logits(self, batch: Batch) -> dict[str, Sequence[Tensor]]:
        """Run the network. Returns each sequence's logits, under the name of their field in `Trace`."""
        if not isinstance(self.model, PretrainingModel):
            return {"class_logits": _of_each_sequence(self.rescaled(self.model(batch)), batch)}
        every_row = torch.arange(len(batch.ids), device=batch.ids.device)
        mlm_logits, nsp_logits = pretraining_logits(self.model, batch, every_row)
        logits = {}
        if mlm_logits is not None and "mlm" not in self.absent:
            logits["mlm_logits"] = _of_each_sequence(mlm_logits, batch)
        if "nsp" not in self.absent and "pooler" not in self.absent:
            logits["nsp_logits"] = _of_each_sequence(nsp_logits, batch)
        return logits


def has_word_embeddings(model: Model) -> bool:
    """The MLM head uses them as its output matrix, but a user's module in place of `Embeddings` may have none."""
    return hasattr(getattr(model.encoder.embeddings, "word", None), "weight")


def pretraining_logits(model: PretrainingModel, batch: Batch, masked_rows: Tensor) -> tuple[Tensor | None, Tensor]:
    """The MLM logits, or None if that head cannot run; and the NSP logits."""
    if has_word_embeddings(model):
        return model(batch, masked_rows)
    return None, model.nsp(model.pooler(model.encoder(batch, batch.first_rows)))


def _of_each_sequence(logits: Tensor, batch: Batch) -> Sequence[Tensor]:  # logits: [sequences, ...] or [tokens, ...]
    is_per_token = len(logits) == len(batch.ids)
    return logits.cpu().split(batch.lengths) if is_per_token else logits.cpu().unbind()


def _detached(logits: Tensor | None) -> Tensor | None:
    return None if logits is None else logits.detach()
