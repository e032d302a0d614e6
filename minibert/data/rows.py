"""What every reader takes and gives: a `Source`, and a `Row` made from cells of any type."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .columns import Columns, Found, Names
from .files import problem, wrong_encoding

MARKS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "x"], True)
MARKS |= dict.fromkeys(["0", "0.0", "false", "f", "no", "n", ""], False)


@dataclass(frozen=True)
class Source:
    """A file, and what the user said about it."""

    path: str
    columns: Columns = Columns()
    format: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    quote: str = '"'  # "" if cells are never quoted
    keeps_cells: bool = False  # for an output that copies them


class Row(NamedTuple):
    line: int
    text: str | tuple[str, str] | list[str]  # a text, a pair, or a tagger's words
    label: Any = None
    id: Any = None
    columns: Names | None = None  # None in a format that has no columns
    unit: str = "line"  # what `line` counts
    cells: dict[str, Any] | None = None  # all of them by their column's name, if the source keeps them


class CellError(Exception):
    pass


def make_row(source: Source, line: int, cells: Sequence | Mapping, found: Found, unit: str = "line") -> Row:
    values: dict[str, Any] = {}
    try:
        for role, positions in found.positions.items():
            first = cells[positions[0]]
            if isinstance(first, str) and len(positions) == 1:  # nearly always, and a file may have millions of rows
                values[role] = str(first)
            elif role == "id":
                values[role] = _copied(first, source.encoding)
            else:
                picked = [_value(cells[position], source.encoding) for position in positions]
                values[role] = (_label if role == "label" else _text)(picked, found.names[role])
    except CellError as error:
        raise problem(source.path, line, str(error), unit) from None
    except UnicodeError:
        raise problem(source.path, line, wrong_encoding(source.encoding), unit) from None
    text = (values["text"], values["pair"]) if "pair" in values else values["text"]
    kept = _kept(source, cells, found) if source.keeps_cells else None
    return Row(line, text, values.get("label"), values.get("id"), found.names, unit, kept)


def _kept(source: Source, cells: Any, found: Found) -> dict[str, Any]:
    """But for the id under that name, which every output has."""
    kept: dict[str, Any] = {}
    for at, name in enumerate(found.header):
        if [at] != found.positions.get("id") or name != "id":
            while not name or name in kept:
                name = f"{name or 'column'}_{at + 1}"
            kept[name] = _copied(cells[at], source.encoding) if at < len(cells) else None
    return kept


def mark(cell: object) -> bool | None:
    """Whether a cell in a label's own column says yes. None if it says neither yes nor no."""
    return MARKS.get("" if cell is None else str(cell).strip().casefold())


def _value(cell: Any, encoding: str) -> Any:
    """A cell as JSON could hold it."""
    if isinstance(cell, str | int | dict | None):
        return cell
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None if math.isnan(cell) else str(cell)
    if isinstance(cell, bytes):
        return cell.decode(encoding)
    if isinstance(cell, list | tuple):
        return [_value(item, encoding) for item in cell]
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")  # a spreadsheet's dates are all midnights
    return str(cell)


def _copied(cell: Any, encoding: str) -> Any:
    # It is only copied, and may be a binary key.
    return cell.decode(encoding, "backslashreplace") if isinstance(cell, bytes) else _value(cell, encoding)


def _text(cells: list[Any], names: list[str]) -> str:
    for name, cell in zip(names, cells, strict=True):
        if isinstance(cell, list | dict):
            raise CellError(f"the text in {name!r} is a list or an object: make it a string, or name another column")
    return " ".join([str(cell) for cell in cells if cell not in (None, "")])


def _label(cells: list[Any], names: list[str]) -> Any:
    if len(cells) > 1:
        return [name for name, cell in zip(names, cells, strict=True) if _has_label(name, cell)]
    for label in cells[0] if isinstance(cells[0], list) else cells:
        if isinstance(label, list | dict):
            cause = f"the label is an object or a nested list: make {names[0]!r} a name or a list of names"
            raise CellError(f"{cause}, or name another column with --label-column")
    return cells[0]


def _has_label(name: str, cell: Any) -> bool:
    if (is_marked := mark(cell)) is None:
        cause = f"{name!r} is {cell!r:.60}, but with several --label-column each is one label, and holds 0 or 1"
        raise CellError(f"{cause}: mend the cell, or give just one --label-column")
    return is_marked
