"""Texts as the report quotes them, and the section of mistakes. Each text says where it is, and can be read whole."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...data.origins import origin_of
from ...data.pages import isolated
from ...data.predictions import Record, as_cell
from ...data.rows import Text
from .page import Html, Section, section, tag

MAX_MISTAKES = 50  # that the page shows. Its CSV has them all.
EXCERPT = 400  # characters of a long text that are shown at first

Stretch = tuple[int, int]  # where it starts and ends, in characters


class Quotation(NamedTuple):
    row: int
    caption: str
    marked: Stretch | None = None  # in the text, or in the second of a pair


class Quoter:
    """Quotes the texts of one section. A long one is stored once, however often it is quoted."""

    def __init__(self, texts: list[Text]) -> None:
        self.texts = texts
        self.origin = origin_of(texts, len(texts))
        self.long_texts: dict[str, int] = {}  # with the number by which report.js finds each

    def item(self, quotation: Quotation) -> Html:
        row, caption, marked = quotation
        place = ", ".join(f"{name} {isolated(value)}" for name, value in self.place(row).items() if value is not None)
        text = self.texts[row]
        *first, last = [text] if isinstance(text, str) else text
        paragraphs = [*map(self._paragraph, first), self._paragraph(last, marked)]
        return tag("li", tag("small", tag("cite", place), f": {caption}"), *paragraphs)

    def place(self, row: int) -> Record:
        """Where the row is to be found."""
        row_id = self.origin.ids[row]
        return {self.origin.unit or "row": self.origin.places[row], "id": None if row_id == "" else row_id}

    def stored(self, **others: str) -> Html:
        """What report.js needs of this section. With no "<" in it, no text can end the element."""
        data = json.dumps({"texts": list(self.long_texts), **others}, ensure_ascii=False)
        return tag("script", Html(data.replace("<", r"\u003c")), type="application/json")

    def _paragraph(self, text: str, marked: Stretch | None = None) -> Html:
        start, end = marked or (0, 0)
        first, last = excerpt_around(text, (start, end))
        before = ("…" if first else "") + text[first:start]
        after = text[end:last] + ("…" if last < len(text) else "")
        shown = tag("p", before, tag("mark", text[start:end]) if marked else "", after, dir="auto")
        if last - first == len(text):
            return shown
        number = self.long_texts.setdefault(text, len(self.long_texts))
        button = tag("button", f"Read all {len(text):,} characters", data_text=number, data_start=start, data_end=end)
        return tag("div", shown, button)


def excerpt_around(text: str, stretch: Stretch) -> Stretch:
    start, end = stretch
    first = max(0, min(start - EXCERPT // 2, len(text) - EXCERPT))
    return first, min(len(text), first + EXCERPT + end - start)


def mistakes_section(
    title: str,
    hint: str,
    texts: list[Text],
    mistakes: Sequence[int],
    quote: Callable[[int], Quotation],
    describe: Callable[[int], Record],
) -> Section:
    """The first of the `mistakes` to read, and all of them to save. `describe` gives one's cells in the CSV."""
    if not mistakes:
        return section(title, "There are none.")
    quoter = Quoter(texts)
    quotations = list(map(quote, mistakes))
    shown = [quoter.item(quotation) for quotation in quotations[:MAX_MISTAKES]]
    records = [quoter.place(each.row) | describe(mistake) for mistake, each in zip(mistakes, quotations, strict=True)]
    save = tag("button", f"Save all {len(records):,} as CSV", class_="save")
    hint = f"{len(shown):,} of {len(records):,}. {hint}"
    return section(title, hint, save, tag("ol", *shown), quoter.stored(csv=_as_csv(records)))


def text_cells(text: Text) -> Record:
    return {"text": text} if isinstance(text, str) else {"text": text[0], "pair": text[1]}


def _as_csv(records: list[Record]) -> str:
    file = io.StringIO()
    file.write("\N{BYTE ORDER MARK}")  # Without it, Excel would not read the file as UTF-8.
    writer = csv.writer(file)
    writer.writerow(records[0])
    writer.writerows(map(as_cell, record.values()) for record in records)
    return file.getvalue()
