"""The look that all charts share, and the charts of a table's outcomes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .markdown import one_line
from .outcomes import Outcome, by_dataset

BLUE = "#2563eb"  # ours
ORANGE = "#d97706"  # also ours
GREY = "#9ca3af"  # others'
DARK_GREY = "#4b5563"
BELOW: Any = "outside lower center"  # a legend's place, which Matplotlib's type hints lack


def panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """A figure with a grid of panels, each of this width and height in inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width, height = size
    figure = Figure((max(7.0, width * columns), height * rows + 0.6), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save(figure: Figure, title: str, path: Path) -> None:
    """As SVG, with text as text and no date, so that the same figures give the same small file."""
    figure.suptitle(one_line(title), parse_math=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "minibert"}):
        figure.savefig(path, metadata={"Date": None})


def dots(outcomes: Sequence[Outcome], title: str, path: Path) -> None:
    """A panel for each dataset, with our score and the paper's for each line."""
    groups = by_dataset(outcomes)
    most_lines = max(map(len, groups.values()))
    figure, axes = panels(len(groups), columns=3, size=(4.2, 1.2 + 0.25 * most_lines))
    legend: dict[str, Artist] = {}  # one mark for each label
    for axis, (dataset, group) in zip(axes, groups.items(), strict=True):
        for y, outcome in enumerate(group):
            _draw_scores(axis, outcome, y)
        is_subset = any(record["subset"] for outcome in group for record in outcome.records)
        axis.set_title(one_line(f"{dataset} (subset)" if is_subset else dataset), parse_math=False)
        axis.set(xlabel=group[0].metric, ylim=(len(group) - 0.5, -0.5))
        axis.set_yticks(range(len(group)), [_label(outcome) for outcome in group])
        marks, labels = axis.get_legend_handles_labels()
        legend.update(zip(labels, marks, strict=True))
    if legend:
        figure.legend(handles=legend.values(), loc=BELOW, ncols=3, frameon=False)
    save(figure, title, path)


def _draw_scores(axis: Axes, outcome: Outcome, y: int) -> None:
    paper = outcome.line.paper.get(outcome.metric)
    per_text = outcome.mean(outcome.metric)
    per_pair = outcome.mean("pair_accuracy")
    if paper is not None:
        axis.plot(paper, y, "|", color=DARK_GREY, markersize=14, markeredgewidth=2, label="the paper")
    if per_text is not None:
        axis.plot(per_text, y, "o", color=BLUE, label="ours, per text")
        if outcome.metric == "accuracy":
            axis.plot(outcome.interval(per_text), [y, y], color=BLUE)
    if per_pair is not None:
        axis.plot(per_pair, y, "D", color=ORANGE, label="ours, per pair")


def _label(outcome: Outcome) -> str:
    if not outcome.records:
        return f"{outcome.line.title} (not run)"
    if outcome.seeds_at_chance:
        return f"{outcome.line.title} (at chance)"
    return outcome.line.title


def dev_curves(outcomes: Sequence[Outcome], title: str, path: Path) -> None:
    """DocBERT's Figure 2: the dev score by length, and by epoch."""
    plots = (("reuters", "length"), ("imdb10", "length"), ("aapd", "epoch"), ("reuters", "epoch"))
    figure, axes = panels(len(plots), columns=4, size=(3.2, 2.8))
    for axis, (dataset, along) in zip(axes, plots, strict=True):
        by_length: dict[int, Outcome] = {}  # each line's first outcome
        for outcome in outcomes:
            if outcome.records and outcome.line.cell.dataset == dataset:
                by_length.setdefault(int(outcome.line.title), outcome)
        if along == "length":
            points = {length: run.mean(f"dev_{run.metric}") for length, run in sorted(by_length.items())}
        else:
            points = _mean_by_epoch(by_length[512]) if 512 in by_length else {}
        axis.set(title=dataset, xlabel=along, ylabel="dev accuracy" if dataset == "imdb10" else "dev micro F1")
        if points:
            axis.plot(list(points), np.array(list(points.values())), "o-", color=BLUE)
            axis.locator_params("x", integer=True)
        else:
            axis.set(xticks=[], yticks=[])
            axis.text(0.5, 0.5, "not run", color=GREY, ha="center", transform=axis.transAxes)
    save(figure, title, path)


def _mean_by_epoch(outcome: Outcome) -> dict[int, float | None]:
    """The seeds' mean dev score, for the epochs that all of them reached."""
    curves = [record["dev_by_epoch"] for record in outcome.records]
    return {epoch: float(np.mean(scores)) for epoch, scores in enumerate(zip(*curves, strict=False), 1)}
