"""Activation patching: run a corrupted text with one part of a clean text's values put in, for each part in turn."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import MinibertError, check_choice
from ..fast.known import under_study
from ..runtime import evaluating
from ..text.sequences import Tokens
from .pictures import Picture
from .taps import KERNEL_VALUES, LAYER_VALUES, Change, is_by_head, tapped
from .trace import Metric, Tracer

TOKENS_PER_PASS = 512  # each has a whole trace, with logits over the vocabulary


@dataclass(frozen=True, eq=False)
class Patching(Picture):
    """How much of the clean run's metric each patch restores. It draws itself in a notebook."""

    effects: np.ndarray = field(repr=False)  # [layers, tokens] or [layers, heads]
    columns: list[str]  # the tokens, or the heads' numbers
    value: str
    clean: float  # the metric where the effect is 1,
    corrupted: float  # and where it is 0
    is_estimate: bool = False

    def _draw(self, figure: Any) -> None:
        layers, columns = self.effects.shape
        figure.set_size_inches(max(5.0, min(40.0, 2 + 0.4 * columns)), 2 + 0.25 * layers)
        axis, limit = figure.add_subplot(), float(np.abs(self.effects).max()) or 1.0
        cells = axis.pcolormesh(self.effects, cmap="RdBu", vmin=-limit, vmax=limit)
        axis.set_xticks(np.arange(columns) + 0.5, self.columns, rotation=0 if is_by_head(self.value) else 60)
        axis.set_yticks(np.arange(layers) + 0.5, map(str, range(layers)))
        title = f"Patching {self.value}" + ", estimated" * self.is_estimate
        axis.set(title=title, ylabel="layer", xlabel="head" if is_by_head(self.value) else "")
        figure.colorbar(cells, label="0 corrupted, 1 clean").solids.set_rasterized(False)


def patch_each(
    tracer: Tracer, clean: Tokens, corrupted: Tokens, metric: Metric, value: str, estimate: bool
) -> Patching:
    check_choice("value", value, (*KERNEL_VALUES, *LAYER_VALUES))
    if len(clean.ids) != len(corrupted.ids):
        counts = f"{len(clean.ids)} tokens, and the corrupted one {len(corrupted.ids)}"
        raise MinibertError(f"the clean text has {counts}: patching needs as many in each")
    source, base = tracer.trace(clean), tracer.trace(corrupted, metric if estimate else None)
    high, low = float(metric(source)), float(metric(base))
    if not abs(high - low) > 1e-6 * max(1, abs(high)):
        raise MinibertError(f"the metric is {high:.4g} for both texts, so there is no difference to follow")

    names = [f"layers.{layer}.{value}" for layer in range(base.layers)]
    if estimate:  # to first order: the change in the value, times the gradient there
        changes = [((source[name] - base[name]) * base.gradient(name)).flatten(1).sum(dim=1).tolist() for name in names]
    else:
        changes = [
            [each - low for each in _patched_metrics(tracer, corrupted, name, source[name], metric)] for name in names
        ]
    tokens = [a if a == b else f"{a} / {b}" for a, b in zip(source.tokens, base.tokens, strict=True)]
    columns = [str(head) for head in range(len(changes[0]))] if is_by_head(value) else tokens
    return Patching(np.array(changes) / (high - low), columns, value, high, low, estimate)


def _patched_metrics(tracer: Tracer, tokens: Tokens, name: str, source: Tensor, metric: Metric) -> list[float]:
    """For each row of `source`, which is a token or a head. A batch holds a copy of the text for each of several."""
    is_studied = tracer.model.encoder in under_study.get()  # an intervention expects one text's values at a time
    copies, metrics = 1 if is_studied else max(1, TOKENS_PER_PASS // len(tokens.ids)), []
    for rows in torch.arange(len(source)).split(copies):
        change = _one_row_per_copy(name, source, rows.tolist())
        with evaluating(tracer.model, gradients=False), tapped(tracer.model.encoder, {name: change}):
            metrics += [float(metric(trace)) for trace in tracer.run([tokens] * len(rows))[0]]
    return metrics


def _one_row_per_copy(name: str, source: Tensor, rows: list[int]) -> Change:
    calls = itertools.count()

    def patch(value: Tensor) -> Tensor:
        value = value.clone()
        if is_by_head(name):  # called for one copy after another
            head = rows[next(calls)]
            value[head] = source[head].to(value)
        else:  # [copies × tokens, size]
            value[[copy * len(source) + row for copy, row in enumerate(rows)]] = source[rows].to(value)
        return value

    return patch
