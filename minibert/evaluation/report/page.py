"""The page, and the HTML that it is made of. Whatever is not already `Html` is escaped, so no text becomes markup."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...data.origins import Origin
from ...data.pages import Page, isolated
from ...tasks.task import Scores

HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<link rel="icon" href="data:,">'  # Without it, a browser would ask for an icon.
)
INTERVAL_HINT = "An interval covers the luck of which rows were drawn, and not that of the training run."


class Html(str):
    """Markup, which needs no escaping."""


Section = Html


@dataclass(frozen=True)
class Report(Page):
    """A `Page`, with the `scores` that `evaluate` gives."""

    scores: Scores = field(repr=False)


def make_report(model: str, origin: Origin, warnings: list[str], scores: Scores, sections: list[Section]) -> Report:
    title = f"{isolated(model)}, on {scores['rows']:,} rows"
    if origin.name:
        title += f" of {isolated(origin.name)}"
    header = [tag("h1", title), tag("noscript", "The lists, the whole texts and the CSV need JavaScript.")]
    if not origin.unit:
        header.append(tag("p", "Rows are counted from 0, in the order in which they were given.", class_="hint"))
    if warned := [tag("li", warning) for warning in (*origin.warnings, *warnings)]:
        hint = "These bear on what the scores mean."
        sections = [section("Warnings", hint, tag("ul", *warned), css_class="warnings"), *sections]

    head = tag("head", Html(HEAD), tag("title", title), tag("style", _asset("report.css")))
    body = tag("body", *header, tag("main", *sections), tag("script", _asset("report.js")))
    return Report(f"<!doctype html>{tag('html', head, body, lang='en')}\n", scores)


def _asset(name: str) -> Html:
    return Html(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def score_table(scores: Scores) -> Section:
    """The scores that are single numbers, with no intervals. It suits any kind of task."""
    rows = [[name, f"{score:,.6g}"] for name, score in scores.items() if isinstance(score, float)]
    return section("Scores", "On the rows that were given.", table(["score", "value"], rows))


def tag(name: str, *children: object, **attributes: object) -> Html:
    """An element. The attribute `class_` stands for class, and `data_text` for data-text."""
    opening = name
    for key, value in attributes.items():
        attribute = key.removesuffix("_").replace("_", "-")
        opening += f' {attribute}="{html.escape(str(value))}"'
    inner = "".join(child if isinstance(child, Html) else html.escape(str(child)) for child in children)
    return Html(f"<{opening}>{inner}</{name}>")


def section(title: str, hint: str, *children: Html, css_class: str = "") -> Section:
    return tag("section", tag("h2", title), tag("p", hint, class_="hint"), *children, class_=css_class)


def table(header: Sequence[object], rows: Iterable[Sequence[object]], css_class: str = "") -> Html:
    """A table that scrolls on its own if it is larger than the screen. Each row's first cell names it."""
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = [tag("tr", tag("th", name), *(tag("td", cell) for cell in cells)) for name, *cells in rows]
    whole = tag("table", tag("thead", head), tag("tbody", *body))
    return tag("div", whole, class_=f"scrolls {css_class}", tabindex=0)


def label_cell(name: str) -> Html:
    """A label's name in a table. It keeps its own direction, and wraps after an underscore as after a space."""
    return tag("bdi", Html(html.escape(name).replace("_", "_<wbr>")))
