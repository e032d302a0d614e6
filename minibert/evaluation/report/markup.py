"""HTML from parts. Whatever is not already `Html` is text, so no user's words can become markup."""

import html
from collections.abc import Iterable, Sequence

from ...data.pages import shorten


class Html(str):
    pass


def tag(name: str, *children: object, **attributes: object) -> Html:
    """`class_` and `aria_label` stand for class and aria-label."""
    given = "".join(f' {key.strip("_").replace("_", "-")}="{html.escape(str(x))}"' for key, x in attributes.items())
    inner = "".join(child if isinstance(child, Html) else html.escape(str(child)) for child in children)
    return Html(f"<{name}{given}>{inner}</{name}>")


def section(title: str, hint: str, *children: object) -> Html:
    return tag("section", tag("h2", title), tag("p", hint, class_="hint"), *children)


def table(header: Sequence[object], rows: Iterable[Sequence[object]], kind: str = "") -> Html:
    """It scrolls on its own if it is wider than the screen. Each row's first cell names it."""
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = (tag("tr", tag("th", first), *(tag("td", cell) for cell in rest)) for first, *rest in rows)
    return tag("div", tag("table", head, tag("tbody", *body)), class_=f"scrolls {kind}", tabindex=0)


def quotations(items: Iterable[tuple[str, str]]) -> Html:
    """Each is a line about a text, and the text."""
    return tag("ol", *(tag("li", tag("small", about), tag("p", text, dir="auto")) for about, text in items))


def shown(text: str | Sequence[str]) -> str:
    return " | ".join(shorten(part, 400) for part in ([text] if isinstance(text, str) else text))


def percent(share: float) -> str:
    return f"{share:.1%}"


def span(low: float, high: float) -> str:
    return f"{100 * low:.1f} to {100 * high:.1f}"
