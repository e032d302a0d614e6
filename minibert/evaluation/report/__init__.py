"""An evaluation as one HTML page, which needs no network and no script."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...data.pages import Page
from ...tasks.task import Scores
from . import certainty, confusions, scores
from .cases import Cases
from .markup import Html, section, table, tag
from .numbers import sections as number_sections

__all__ = ["Cases", "Report", "Section", "label_sections", "make_report", "number_sections", "score_table"]
Section = Html


@dataclass(frozen=True)
class Report(Page):
    """A `Page`, with the `scores` that `evaluate` gives."""

    scores: dict[str, Any] = field(repr=False)


def score_table(scores: Scores) -> Section:
    """The scores that are single numbers, with no intervals. It suits any kind of task."""
    lines = [[name, f"{score:.4g}"] for name, score in scores.items() if isinstance(score, float)]
    return section("Scores", "On the rows that were given.", table(["score", "value"], lines))


def label_sections(cases: Cases, scored: Scores) -> list[Section]:
    sections = [
        scores.overall(cases, scored),
        scores.per_label(scored),
        confusions.per_label(cases) if cases.multi_label else confusions.matrix(cases),
        certainty.calibration(cases),
        certainty.abstaining(cases),
    ]
    if cases.multi_label:
        sections.append(certainty.thresholds(cases))
    return [*sections, confusions.surest_mistakes(cases)]


def make_report(name: str, scored: Scores, sections: list[Section]) -> Report:
    style = Html(Path(__file__).with_name("report.css").read_text(encoding="utf-8"))
    title = f"{name}, on {scored['rows']:,} rows"
    settings = Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">')
    head = tag("head", settings, Html('<link rel="icon" href="data:,">'), tag("title", title), tag("style", style))
    return Report(
        f"<!doctype html>{tag('html', head, tag('body', tag('h1', title), tag('main', *sections)), lang='en')}\n",
        scored,
    )
