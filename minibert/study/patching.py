"""Activation patching: run a corrupted text with one part of a clean text's values put in, for each part in turn."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import MinibertError, check_choice
from ..fast.known_outputs import can_skip_layers, known_outputs
from ..inference import groups
from ..model.batch import Batch
from ..runtime import evaluating
from ..text.sequences import Tokens
from .pictures import Picture
from .taps import ByText, tapped
from .trace import Metric, Trace, Tracer
from .values import KERNEL_VALUES, LAYER_VALUES, is_by_head, value_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOKENS_PER_PASS = 512  # Each token has logits over the vocabulary, and may have a whole trace.


@dataclass(frozen=True, eq=False)
class Patching(Picture):
    """How much of the clean run's metric each patch restores. It draws itself in a notebook.

    Of many pairs of texts, `effects`, `clean` and `corrupted` are the means, and `each` has every pair's own result.
    """

    effects: np.ndarray = field(repr=False)  # [layers, tokens] or [layers, heads]
    columns: list[str]  # the tokens, or their positions where the pairs differ; or the heads' numbers
    value: str
    clean: float  # the clean run's metric, which is an effect of 1
    corrupted: float  # the corrupted run's metric, which is an effect of 0
    is_estimate: bool = False
    each: list["Patching"] = field(default_factory=list, repr=False)

    def _draw(self, figure: "Figure") -> None:
        layers, columns = self.effects.shape
        width = np.clip(2 + 0.4 * columns, 5, 40)
        figure.set_size_inches(width, 2 + 0.25 * layers)
        axes = figure.add_subplot()
        limit = float(np.abs(self.effects).max()) or 1.0
        cells = axes.pcolormesh(self.effects, cmap="RdBu", vmin=-limit, vmax=limit)
        axes.set_xticks(np.arange(columns) + 0.5, self.columns, rotation=0 if is_by_head(self.value) else 60)
        axes.set_yticks(np.arange(layers) + 0.5, map(str, range(layers)))
        title = f"Patching {self.value}"
        if self.is_estimate:
            title += ", estimated"
        axes.set(title=title, ylabel="layer", xlabel="head" if is_by_head(self.value) else "")
        colorbar = figure.colorbar(cells, label="0 corrupted, 1 clean")
        if colorbar.solids is not None:
            colorbar.solids.set_rasterized(False)


class Pair(NamedTuple):
    """Two texts to compare, and the number by which they are."""

    clean: Tokens
    corrupted: Tokens
    metric: Metric
    label: str = ""  # It begins an error, to say which of many pairs is meant.


class Traced(NamedTuple):
    """A pair, after a plain run of each of its texts."""

    pair: Pair
    clean: Trace
    corrupted: Trace


class Cell(NamedTuple):
    """One copy of a corrupted text, in which one token or head is to be patched."""

    traced: Traced
    column: int


def patch_pairs(tracer: Tracer, pairs: Sequence[Pair], value: str, estimate: bool) -> Patching:
    """Patch one kind of value in each layer: each token of it in turn, or each head. The result is the pairs' mean."""
    check_choice("value", value, (*KERNEL_VALUES, *LAYER_VALUES))
    _check_lengths(pairs, value)
    each = []
    for some in groups(pairs, TOKENS_PER_PASS, TOKENS_PER_PASS, length=lambda pair: 2 * len(pair.clean.ids)):
        each += _patch_some(tracer, some, value, estimate)

    labels_by_column = zip(*(result.columns for result in each), strict=True)
    columns = [labels[0] if len(set(labels)) == 1 else str(place) for place, labels in enumerate(labels_by_column)]
    effects = np.mean([result.effects for result in each], axis=0)
    clean = float(np.mean([result.clean for result in each]))
    corrupted = float(np.mean([result.corrupted for result in each]))
    return Patching(effects, columns, value, clean, corrupted, estimate, each)


def _check_lengths(pairs: Sequence[Pair], value: str) -> None:
    first_length = len(pairs[0].clean.ids)
    for pair in pairs:
        length = len(pair.clean.ids)
        if length != len(pair.corrupted.ids):
            counts = f"{length} tokens, and the corrupted one {len(pair.corrupted.ids)}"
            raise MinibertError(f"{pair.label}the clean text has {counts}: patching needs as many in each")
        if length != first_length and not is_by_head(value):
            raise MinibertError(
                f"{pair.label}the texts have {length} tokens, and the first pair's {first_length}, so their maps have "
                "no mean: make a call for each length"
            )


def _patch_some(tracer: Tracer, pairs: list[Pair], value: str, estimate: bool) -> list[Patching]:
    """The results of as many pairs as have room for their traces together."""
    metrics = [pair.metric for pair in pairs]
    clean = tracer.traces(Batch.pack([pair.clean for pair in pairs]))
    corrupted = tracer.traces(Batch.pack([pair.corrupted for pair in pairs]), metrics if estimate else None)
    traced = list(map(Traced, pairs, clean, corrupted))
    highs, lows = np.array([_ends_of_scale(each) for each in traced]).T  # each [pairs]

    changes = []  # [layers][pairs][tokens or heads] in the metric
    patcher = Patcher(tracer, value)
    for layer in range(clean[0].layers):
        if estimate:
            changes.append([_estimated_changes(each, f"layers.{layer}.{value}") for each in traced])
        else:
            changes.append([patched - low for patched, low in zip(patcher.metrics(traced, layer), lows, strict=True)])

    results = []
    for each, own_changes, high, low in zip(traced, zip(*changes, strict=True), highs, lows, strict=True):
        effects = np.stack(own_changes) / (high - low)
        results.append(Patching(effects, _columns(each, value), value, float(high), float(low), estimate))
    return results


def _ends_of_scale(traced: Traced) -> tuple[float, float]:
    """The metric of the clean run, and of the corrupted one."""
    pair = traced.pair
    clean, corrupted = float(pair.metric(traced.clean)), float(pair.metric(traced.corrupted))
    are_same = all(map(np.array_equal, pair.clean, pair.corrupted))  # Two places in a batch may round differently.
    if are_same or not abs(clean - corrupted) > 1e-6 * max(1, abs(clean)):  # Written so, it refuses NaN too.
        raise MinibertError(
            f"{pair.label}the metric is {clean:.4g} for both texts, so there is no difference to follow"
        )
    return clean, corrupted


def _columns(traced: Traced, value: str) -> list[str]:
    if is_by_head(value):
        return [str(head) for head in range(len(traced.clean[f"layers.0.{value}"]))]
    tokens = zip(traced.clean.tokens, traced.corrupted.tokens, strict=True)
    return [first if first == second else f"{first} / {second}" for first, second in tokens]


def _estimated_changes(traced: Traced, name: str) -> np.ndarray:  # [tokens or heads]
    """To first order, a patch changes the metric by the change in the value times the gradient there."""
    products = (traced.clean[name] - traced.corrupted[name]) * traced.corrupted.gradient(name)
    return products.flatten(1).sum(dim=1).double().numpy()


class Patcher:
    """Runs the patched copies of corrupted texts, in batches, and computes as little of each as the metric needs."""

    def __init__(self, tracer: Tracer, value: str) -> None:
        self.tracer = tracer
        self.value = value
        self.read: set[str] = set()  # the values that a metric has read so far, which are the only ones kept

    def metrics(self, pairs: list[Traced], layer: int) -> list[np.ndarray]:
        """For each pair, its metric with each token or head of one layer patched."""
        widths = [len(each.clean[f"layers.{layer}.{self.value}"]) for each in pairs]
        cells = [Cell(each, column) for each, width in zip(pairs, widths, strict=True) for column in range(width)]
        metrics = []
        for some in groups(cells, TOKENS_PER_PASS, TOKENS_PER_PASS, length=lambda cell: len(cell.traced.clean.ids)):
            metrics += self._metrics_of_batch(some, layer)
        return np.split(np.array(metrics), np.cumsum(widths)[:-1])

    def _metrics_of_batch(self, cells: list[Cell], layer: int) -> list[float]:
        # A patch changes nothing that comes before it, so the corrupted runs have all of that already.
        skipped = 0
        if can_skip_layers(self.tracer.model.encoder):
            skipped = layer + 1 if self.value == "output" else layer
        known = set(value_names(skipped)) - {f"layers.{layer}.output"}
        traces = self._run(cells, layer, self.read - known, skipped)

        @functools.cache
        def whole_traces() -> list[Trace]:
            return self._run(cells, layer, cells[0].traced.corrupted.values, skipped=0)

        def value_in(index: int, name: str) -> Tensor:
            self.read.add(name)
            if name in known:
                return cells[index].traced.corrupted[name]
            if name in traces[index].values:
                return traces[index][name]
            return whole_traces()[index][name]

        metrics = []
        for index, (cell, trace) in enumerate(zip(cells, traces, strict=True)):
            values = LazyValues(cell.traced.corrupted.values, functools.partial(value_in, index))
            metrics.append(float(cell.traced.pair.metric(replace(trace, values=values))))
        return metrics

    def _run(self, cells: list[Cell], layer: int, names: Collection[str], skipped: int) -> list[Trace]:
        """The traces of one batch, with only the named values. The first `skipped` layers are not computed."""
        name = f"layers.{layer}.{self.value}"
        model = self.tracer.model
        remaining = iter(cells)

        def patch(value: Tensor) -> Tensor:  # It is shown each copy's value in turn.
            traced, column = next(remaining)
            value = value.clone()
            value[column] = traced.clean[name][column].to(value)
            return value

        outputs = {}
        for index, module in enumerate(model.encoder.layers[:skipped]):
            outputs[module] = torch.cat([cell.traced.corrupted[f"layers.{index}.output"] for cell in cells])
        batch = Batch.pack([cell.traced.pair.corrupted for cell in cells])
        with evaluating(model, gradients=False), known_outputs(outputs), tapped(model.encoder, {name: ByText(patch)}):
            traces, _ = self.tracer.run(batch, names)
        return traces


class LazyValues(Mapping[str, Tensor]):
    """A trace's values, each of which is fetched only when it is read."""

    def __init__(self, names: Collection[str], fetch: Callable[[str], Tensor]) -> None:
        self.names = names
        self.fetch = fetch

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.names:
            raise KeyError(name)
        return self.fetch(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)
