"""An evaluation as one HTML page, which needs no network and no script."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...data.pages import Page
from ...tasks.metrics import Truth
from ...tasks.regression import Regression
from . import certainty, confusions, numbers, scores
from .cases import Cases
from .markup import Html, tag


@dataclass(frozen=True)
class Report(Page):
    """A `Page`, with the `scores` that `evaluate` gives."""

    scores: dict[str, Any] = field(repr=False)


def report(name: str, task: Any, texts: list[Any], truth: Truth, logits: np.ndarray, scored: dict[str, Any]) -> Report:
    if isinstance(task, Regression):
        sections = numbers.sections(task, texts, truth, logits, scored)
    else:
        cases = (Cases.of_words if task.kind == "tag" else Cases.of_texts)(task, texts, truth, logits)
        sections = [
            scores.overall(cases, scored),
            scores.per_label(scored),
            confusions.per_label(cases) if cases.multi_label else confusions.matrix(cases),
            certainty.calibration(cases),
            certainty.abstaining(cases),
            *([certainty.thresholds(cases)] if cases.multi_label else []),
            confusions.surest_mistakes(cases),
        ]
    style = Html(Path(__file__).with_name("report.css").read_text(encoding="utf-8"))
    title = f"{name}, on {scored['rows']:,} rows"
    settings = Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">')
    head = tag("head", settings, Html('<link rel="icon" href="data:,">'), tag("title", title), tag("style", style))
    return Report(
        f"<!doctype html>{tag('html', head, tag('body', tag('h1', title), tag('main', *sections)), lang='en')}\n",
        scored,
    )
