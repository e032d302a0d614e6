"""A table's outcomes as a chart."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .charts import OURS, OURS_TOO, THEIRS, panels, save
from .intervals import wilson
from .markdown import one_line
from .outcomes import Outcome, by_dataset


def dots(outcomes: Sequence[Outcome], title: str, path: Path) -> None:
    groups = by_dataset(outcomes)
    figure, axes = panels(len(groups), columns=3, size=(4.2, 1.2 + 0.25 * max(map(len, groups.values()))))
    for axis, (dataset, group) in zip(axes, groups.items(), strict=True):
        metric = group[0].metric
        for y, outcome in enumerate(group):
            if (paper := outcome.line.paper.get(metric)) is not None:
                axis.plot(paper, y, "|", color="#4b5563", markersize=14, markeredgewidth=2, label="the paper")
            if (ours := outcome.mean(metric)) is not None:
                axis.plot(ours, y, "o", color=OURS, label="ours, per text")
                if metric == "accuracy":
                    axis.plot(wilson(ours, outcome.records[0]["rows"]), [y, y], color=OURS)
            if (pairs := outcome.mean("pair_accuracy")) is not None:
                axis.plot(pairs, y, "D", color=OURS_TOO, label="ours, per pair")
        is_subset = any(record["subset"] for outcome in group for record in outcome.records)
        axis.set_title(one_line(dataset) + " (subset)" * is_subset, parse_math=False)
        axis.set(xlabel=metric, ylim=(len(group) - 0.5, -0.5))
        axis.set_yticks(range(len(group)), list(map(_name, group)))
    legend = {name: mark for axis in axes for mark, name in zip(*axis.get_legend_handles_labels(), strict=True)}
    if legend:
        figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=3, frameon=False)
    save(figure, one_line(title), path)


def _name(outcome: Outcome) -> str:
    if not outcome.records:
        return f"{outcome.line.title} (not run)"
    return outcome.line.title + " (at chance)" * bool(outcome.at_chance)


def curves(outcomes: Sequence[Outcome], title: str, path: Path) -> None:
    """DocBERT's Figure 2: the dev score by length, and by epoch."""
    groups = by_dataset({id(each.line): each for each in reversed(outcomes)}.values())  # each line's first
    plots = (("reuters", "length"), ("imdb10", "length"), ("aapd", "epoch"), ("reuters", "epoch"))
    figure, axes = panels(len(plots), columns=4, size=(3.2, 2.8))
    for axis, (dataset, along) in zip(axes, plots, strict=True):
        done = [outcome for outcome in groups.get(dataset, []) if outcome.records]
        if along == "length":
            points = sorted((int(each.line.title), each.mean(f"dev_{each.metric}")) for each in done)
        else:
            runs = [record["dev_by_epoch"] for each in done if each.line.title == "512" for record in each.records]
            points = list(enumerate(np.mean(list(zip(*runs, strict=False)), axis=1), 1)) if runs else []
        axis.set(title=dataset, xlabel=along, ylabel="dev accuracy" if dataset == "imdb10" else "dev micro F1")
        if points:
            axis.plot(*zip(*points, strict=True), "o-", color=OURS)
            axis.xaxis.get_major_locator().set_params(integer=True)
        else:
            axis.set(xticks=[], yticks=[])
            axis.text(0.5, 0.5, "not run", color=THEIRS, ha="center", transform=axis.transAxes)
    save(figure, title, path)
