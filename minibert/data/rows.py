"""What a reader takes and gives: a `Source`, a `Row` made from cells of any type, and a `Split` of many rows."""

import datetime
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import MinibertError
from .columns import Columns, Layout, Names, yes_or_no
from .files import FlagError, display_name, place, placed, suffix_of, wrong_encoding

Text = str | tuple[str, str]  # one text, or a pair
Words = list[str]  # a tagger's text
Json = str | int | float | list | dict | None
Cells = Sequence[object] | Mapping[int, object]  # a row as its format's library gives it, by position


@dataclass(frozen=True)
class Source:
    """A file, and what the user said about it."""

    path: str  # "-" for standard input
    columns: Columns = Columns()
    format: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    quote: str = '"'  # "" if cells are never quoted
    keeps_cells: bool = False  # for an output that copies them

    @property
    def name(self) -> str:
        return display_name(self.path)

    @property
    def format_or_suffix(self) -> str:
        return self.format or suffix_of(self.path)

    def at(self, line: int, unit: str = "line") -> str:
        return place(self.path, line, unit)


class Row(NamedTuple):
    """One example, and where in its file it was."""

    line: int
    text: Text | Words
    label: Json = None  # a label, a number, or a list of labels or of tags
    id: Json = None
    columns: Names | None = None  # None in a format that has no columns
    unit: str = "line"  # what `line` counts
    cells: dict[str, Json] | None = None  # all of them by their column's name, if the source keeps them
    format: str | None = None  # its name for a person, if the names of columns do not say how the row was read
    has_semicolons: bool = False  # between its cells, as spreadsheets put them where the comma is the decimal mark


class Split(NamedTuple):
    """Texts, and the label of each."""

    # These hold what users hand in. Their items' types depend on the task, and a NamedTuple cannot be generic in 3.10.
    texts: list[Any]
    labels: list[Any]


def select(split: Split, rows: Collection[int]) -> Split:
    return Split([split.texts[row] for row in rows], [split.labels[row] for row in rows])


def make_row(source: Source, line: int, cells: Cells, layout: Layout, unit: str = "line") -> Row:
    """Pick a row's text, label and id out of its cells."""
    positions, encoding = layout.positions, source.encoding
    try:
        first = _text(cells, layout, "text", encoding)
        text = (first, _text(cells, layout, "pair", encoding)) if "pair" in positions else first
        label = _label(cells, layout, encoding) if "label" in positions else None
        row_id = _copied(cells[positions["id"][0]], encoding) if "id" in positions else None
    except MinibertError as error:
        raise placed(error, source.at(line, unit)) from None
    except UnicodeError:
        raise FlagError(f"{source.at(line, unit)}: {wrong_encoding(encoding)}") from None
    kept = _kept_cells(cells, layout, encoding) if source.keeps_cells else None
    return Row(line, text, label, row_id, layout.names, unit, kept)


def _text(cells: Cells, layout: Layout, role: str, encoding: str) -> str:
    """The cells of a text's columns, joined by spaces."""
    positions = layout.positions[role]
    first = cells[positions[0]]
    if len(positions) == 1 and isinstance(first, str):  # This is nearly every row, and a file may have millions.
        return str(first)
    parts = [_as_json(cells[position], encoding) for position in positions]
    for name, part in zip(layout.names[role], parts, strict=True):
        if isinstance(part, list | dict):
            cause = f"the text in {name!r} is a list or an object"
            raise MinibertError(f"{cause}: make it a string, or name another column")
    return " ".join(str(part) for part in parts if part not in (None, ""))


def _label(cells: Cells, layout: Layout, encoding: str) -> Json:
    """The label's cell; or with a column for each label, the names of the columns that say yes."""
    positions, names = layout.positions["label"], layout.names["label"]
    if len(positions) > 1:
        answers = [_as_json(cells[position], encoding) for position in positions]
        return [name for name, answer in zip(names, answers, strict=True) if _says_yes(name, answer)]
    cell = cells[positions[0]]
    if isinstance(cell, str):
        return str(cell)
    label = _as_json(cell, encoding)
    is_nested = isinstance(label, list) and any(isinstance(item, list | dict) for item in label)
    if is_nested or isinstance(label, dict):
        cause = f"the label is an object or a nested list: make {names[0]!r} a name or a list of names"
        raise FlagError(f"{cause}, or name another column with --label-column")
    return label


def _says_yes(name: str, cell: Json) -> bool:
    answer = yes_or_no(cell)
    if answer is None:
        cause = f"{name!r} is {cell!r:.60}, but with several --label-column each is one label, and holds 0 or 1"
        raise FlagError(f"{cause}: mend the cell, or give just one --label-column")
    return answer


def _kept_cells(cells: Cells, layout: Layout, encoding: str) -> dict[str, Json]:
    """Every cell, under a name of its own. The column "id" is left out if it is the id, which every output has."""
    kept: dict[str, Json] = {}
    for position, name in enumerate(layout.header):
        if name == "id" and layout.positions.get("id") == [position]:
            continue
        while not name or name in kept:
            name = f"{name or 'column'}_{position + 1}"
        kept[name] = _copied(cells[position], encoding) if position < len(cells) else None
    return kept


def _copied(cell: object, encoding: str) -> Json:
    """A cell that is only copied to the output. It may be a binary key, so bytes need not decode."""
    if isinstance(cell, bytes):
        return cell.decode(encoding, "backslashreplace")
    return _as_json(cell, encoding)


def _as_json(cell: object, encoding: str) -> Json:
    """A cell of any type, as JSON could hold it."""
    if isinstance(cell, str):
        return str(cell)  # A workbook's reader marks some cells with subclasses of `str`.
    if isinstance(cell, int | dict | None):
        return cell
    if isinstance(cell, float):
        if math.isnan(cell):
            return None
        return cell if math.isfinite(cell) else str(cell)
    if isinstance(cell, bytes):
        return cell.decode(encoding)
    if isinstance(cell, list | tuple):
        return [_as_json(item, encoding) for item in cell]
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")  # A spreadsheet's dates are all midnights.
    return str(cell)
