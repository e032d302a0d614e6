"""One forward pass with every value kept, and if asked for, a metric's gradient at each."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
from .taps import ByText, reachable, tapped
from .values import unknown_value

MAX_ATTENTION_BYTES = 4 * 2**30  # of one trace. It grows as the square of the length, and ModernBERT reads 8,192.


@dataclass(frozen=True, eq=False)
class Trace:
    """Every value inside a model as it read one text, in fp32 and on the CPU. For T tokens and A heads of size D:

    trace["embeddings.word"], .position, .segment, .output                       [T, hidden]
    trace["layers.N.query"], .key, .value, .heads                                [A, T, D]
    trace["layers.N.scores"], .weights                                           [A, T, T]
    trace["layers.N.head_outputs"]                                               [A, T, hidden]
    trace["layers.N.attention_output"], .after_attention, .feed_forward_output, .output    [T, hidden]
    trace["layers.N.pre_activations"], .activations                              [T, feed-forward size]

    The head_outputs are what each head adds to attention_output, which is their sum and a bias.

    A model lacks the values that it does not compute as BERT does, and asking for one says why. In ModernBERT, the
    queries and keys are already turned by their positions, and the scores are those before any window is applied.
    """

    tokens: list[str]
    ids: list[int]
    segments: list[int]
    layers: int
    values: Mapping[str, Tensor] = field(repr=False)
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

    def check_batch(self, batch: Batch) -> None:
        """Refuse a user's batch unless it is one sequence that this model can read."""
        if len(batch.lengths) != 1:
            raise MinibertError(
                f"a trace follows one sequence, and this batch has {len(batch.lengths)}: make a call for each"
            )
        config = self.model.config
        limits = {
            "ids": len(self.tokenizer.vocabulary),
            "segments": config.segments or 2,
            "positions": config.max_positions,
        }
        for name, limit in limits.items():
            numbers = getattr(batch, name)
            if numbers.shape != batch.lengths or batch.longest == 0:
                raise MinibertError(f"the batch needs {name} for each of its tokens, and at least one: use Batch.pack")
            if numbers.is_floating_point() or numbers.min() < 0 or numbers.max() >= limit:
                raise MinibertError(f"the batch's {name} must be whole numbers from 0 to {limit - 1:,}")

    def trace(self, sequence: Tokens | Batch, metric: Metric | None = None) -> Trace:
        batch = sequence if isinstance(sequence, Batch) else Batch.pack([sequence])
        [trace] = self.traces(batch, None if metric is None else [metric])
        return trace

    def traces(self, batch: Batch, metrics: Sequence[Metric] | None = None) -> list[Trace]:
        """A trace of each sequence; and given a metric for each, with its gradients."""
        self.check_length(batch.longest)
        with evaluating(self.model, gradients=metrics is not None):
            traces, seen = self.run(batch, reachable(self.model.encoder))
            if metrics is None:
                return traces
            results = [metric(trace) for metric, trace in zip(metrics, traces, strict=True)]
            if not all(isinstance(each, Tensor) and each.numel() == 1 and each.requires_grad for each in results):
                raise MinibertError("the metric must give one number, as a tensor made from the trace's own tensors")
            # No sequence affects another's metric, so one backward pass serves them all.
            values = [value for own in seen for value in own.values()]
            gradients = iter(torch.autograd.grad(results, values, materialize_grads=True))
        return [
            _with_gradients(trace, result.item(), {name: next(gradients).cpu() for name in trace.values})
            for trace, result in zip(traces, results, strict=True)
        ]

    def run(self, batch: Batch, names: Iterable[str]) -> tuple[list[Trace], list[dict[str, Tensor]]]:
        """A trace of each sequence, with the named values; and those as the network had them, on its device."""
        encoder = self.model.encoder
        kept: dict[str, list[Tensor]] = defaultdict(list)

        def keep(name: str, value: Tensor) -> Tensor:
            # A tensor of its own has a gradient even if the weights are frozen, or the value was patched in.
            if value.requires_grad:
                own = value.view_as(value)
            else:
                own = value.detach().requires_grad_(torch.is_grad_enabled())
            kept[name].append(own)
            return own.clone()  # A module of the user's may write into what it is given.

        misnamed: set[str] = set()
        with tapped(encoder, {name: ByText(functools.partial(keep, name)) for name in names}, misnamed=misnamed):
            logits = self._logits(batch.to(next(self.model.parameters()).device))
        for name in misnamed:
            kept.pop(name, None)

        traces = []
        seen = [{name: each[index] for name, each in kept.items()} for index in range(len(batch.lengths))]
        sequences = zip(batch.ids.split(batch.lengths), batch.segments.split(batch.lengths), strict=True)
        for index, (ids, segments) in enumerate(sequences):
            own_logits = {head: each[index] for head, each in logits.items()}
            trace = Trace(
                tokens=self.tokenizer.show_all(ids.tolist()),
                ids=ids.tolist(),
                segments=segments.tolist(),
                layers=len(encoder.layers),
                values={name: value.cpu() for name, value in seen[index].items()},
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


def _with_gradients(trace: Trace, metric: float, gradients: dict[str, Tensor]) -> Trace:
    """The trace as it is handed out, cut off from the graph of the forward pass."""
    return replace(
        trace,
        values={name: value.detach() for name, value in trace.values.items()},
        mlm_logits=_detached(trace.mlm_logits),
        nsp_logits=_detached(trace.nsp_logits),
        class_logits=_detached(trace.class_logits),
        metric=metric,
        gradients=gradients,
    )


def _detached(logits: Tensor | None) -> Tensor | None:
    return None if logits is None else logits.detach()
