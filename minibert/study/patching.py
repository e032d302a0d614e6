"""Activation patching: run a corrupted text with one part of a clean text's values put in, for each part in turn."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ..errors import MinibertError, check_choice
from ..fast.known import under_study
from ..runtime import evaluating
from ..text.sequences import Tokens
from .pictures import Picture
from .taps import tapped
from .trace import Metric, Tracer
from .values import KERNEL_VALUES, LAYER_VALUES, is_by_head

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOKENS_PER_PASS = 512  # Each token has a whole trace, with logits over the vocabulary.


@dataclass(frozen=True, eq=False)
class Patching(Picture):
    """How much of the clean run's metric each patch restores. It draws itself in a notebook."""

    effects: np.ndarray = field(repr=False)  # [layers, tokens] or [layers, heads]
    columns: list[str]  # the tokens, or the heads' numbers
    value: str
    clean: float  # the clean run's metric, which is an effect of 1
    corrupted: float  # the corrupted run's metric, which is an effect of 0
    is_estimate: bool = False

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


def patch_each(
    tracer: Tracer, clean: Tokens, corrupted: Tokens, metric: Metric, value: str, estimate: bool
) -> Patching:
    """Patch one kind of value in each layer: each token of it in turn, or each head."""
    check_choice("value", value, (*KERNEL_VALUES, *LAYER_VALUES))
    if len(clean.ids) != len(corrupted.ids):
        counts = f"{len(clean.ids)} tokens, and the corrupted one {len(corrupted.ids)}"
        raise MinibertError(f"the clean text has {counts}: patching needs as many in each")
    clean_trace = tracer.trace(clean)
    corrupted_trace = tracer.trace(corrupted, metric if estimate else None)
    clean_metric = float(metric(clean_trace))
    corrupted_metric = float(metric(corrupted_trace))
    gap = clean_metric - corrupted_metric
    if not abs(gap) > 1e-6 * max(1, abs(clean_metric)):  # Written so, it refuses NaN too.
        raise MinibertError(f"the metric is {clean_metric:.4g} for both texts, so there is no difference to follow")

    changes = []  # [layers, tokens or heads] in the metric
    for layer in range(clean_trace.layers):
        name = f"layers.{layer}.{value}"
        if estimate:  # To first order, a patch changes the metric by the change in the value times the gradient there.
            products = (clean_trace[name] - corrupted_trace[name]) * corrupted_trace.gradient(name)
            changes.append(products.flatten(1).sum(dim=1).double().numpy())
        else:
            changes.append(_patched_metrics(tracer, corrupted, name, clean_trace[name], metric) - corrupted_metric)
    effects = np.stack(changes) / gap

    if is_by_head(value):
        columns = [str(head) for head in range(effects.shape[1])]
    else:
        pairs = zip(clean_trace.tokens, corrupted_trace.tokens, strict=True)
        columns = [first if first == second else f"{first} / {second}" for first, second in pairs]
    return Patching(effects, columns, value, clean_metric, corrupted_metric, estimate)


def _patched_metrics(tracer: Tracer, tokens: Tokens, name: str, source: Tensor, metric: Metric) -> np.ndarray:
    """The metric with each row of `source` put in, a token or a head. A batch has a copy of the text per row."""
    copies = max(1, TOKENS_PER_PASS // len(tokens.ids))
    if tracer.model.encoder in under_study.get():  # An intervention expects one text's values at a time.
        copies = 1
    metrics = []
    for rows in torch.arange(len(source)).split(copies):
        if is_by_head(name):
            patch = functools.partial(_patch_head, source, iter(rows.tolist()))
        else:
            patch = functools.partial(_patch_tokens, source, rows.tolist())
        with evaluating(tracer.model, gradients=False), tapped(tracer.model.encoder, {name: patch}):
            # The traces are large. With no name to hold them, they are freed before the next batch runs.
            metrics += [float(metric(trace)) for trace in tracer.run([tokens] * len(rows))[0]]
    return np.array(metrics)


def _patch_head(source: Tensor, heads: Iterator[int], value: Tensor) -> Tensor:
    """It is called with one copy of the text after another, [heads, length, ...], and patches the next head."""
    head = next(heads)
    value = value.clone()
    value[head] = source[head].to(value)
    return value


def _patch_tokens(source: Tensor, positions: list[int], value: Tensor) -> Tensor:
    """It is called with all copies of the text at once, [copies × tokens, size], and patches one position in each."""
    rows = [copy * len(source) + position for copy, position in enumerate(positions)]
    value = value.clone()
    value[rows] = source[positions].to(value)
    return value
