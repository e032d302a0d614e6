"""The page, and the HTML that it is made of. Whatever is not already `Html` is escaped, so no text becomes markup."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...data.pages import Page, shorten
from ...tasks.task import Scores

MAX_QUOTED_CHARACTERS = 400
HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<link rel="icon" href="data:,">'  # Without it, a browser would ask for an icon.
)


class Html(str):
    """Markup, which needs no escaping."""


Section = Html


@dataclass(frozen=True)
class Report(Page):
    """A `Page`, with the `scores` that `evaluate` gives."""

    scores: Scores = field(repr=False)


def make_report(name: str, scores: Scores, sections: list[Section]) -> Report:
    title = f"{name}, on {scores['rows']:,} rows"
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    head = tag("head", Html(HEAD), tag("title", title), tag("style", Html(style)))
    body = tag("body", tag("h1", title), tag("main", *sections))
    document = tag("html", head, body, lang="en")
    return Report(f"<!doctype html>{document}\n", scores)


def score_table(scores: Scores) -> Section:
    """The scores that are single numbers, with no intervals. It suits any kind of task."""
    rows = [[name, f"{score:.4g}"] for name, score in scores.items() if isinstance(score, float)]
    return section("Scores", "On the rows that were given.", table(["score", "value"], rows))


def tag(name: str, *children: object, **attributes: object) -> Html:
    """An element. The attribute `class_` stands for class."""
    opening = name
    for key, value in attributes.items():
        opening += f' {key.removesuffix("_")}="{html.escape(str(value))}"'
    inner = "".join(child if isinstance(child, Html) else html.escape(str(child)) for child in children)
    return Html(f"<{opening}>{inner}</{name}>")


def section(title: str, hint: str, *children: Html) -> Section:
    return tag("section", tag("h2", title), tag("p", hint, class_="hint"), *children)


def table(header: Sequence[object], rows: Iterable[Sequence[object]], css_class: str = "") -> Html:
    """A table that scrolls on its own if it is wider than the screen. Each row's first cell names it."""
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = [tag("tr", tag("th", name), *(tag("td", cell) for cell in cells)) for name, *cells in rows]
    whole = tag("table", tag("thead", head), tag("tbody", *body))
    return tag("div", whole, class_=f"scrolls {css_class}", tabindex=0)


def quotation(caption: str, text: str | Sequence[str]) -> Html:
    """A list's item that shows a text, or both texts of a pair."""
    parts = [text] if isinstance(text, str) else text
    shown = " | ".join(shorten(part, MAX_QUOTED_CHARACTERS) for part in parts)
    return tag("li", tag("small", caption), tag("p", shown, dir="auto"))
