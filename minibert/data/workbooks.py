"""An Excel workbook, with its cells as the sheet shows them."""

import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from ..errors import MinibertError, first_line, import_extra, some, warn
from .columns import NoLabelColumn
from .files import TOP, problem
from .grid import Grid, Misfit, find_header, is_empty, read_grid
from .rows import Row, Source, make_row

ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")  # how a workbook holds a character that XML cannot


class ErrorValue(str):
    """Such as #N/A."""


class Formula(str):
    """One that no spreadsheet has worked out. Libraries save any text that begins with = as one."""

    saved: int | None = None  # some libraries give it the value 0


def read_workbook(source: Source) -> Iterator[Row]:
    try:
        with open(source.path, "rb") as file:
            sheets = list(zip(_sheets(file, data_only=True), _sheets(file, data_only=False), strict=True))
            yield from _rows(source, _grid(*_choose(source, sheets)))
    except Misfit as misfit:
        raise misfit.kind(str(misfit)) from None
    except MinibertError:
        raise
    except (OSError, LookupError, SyntaxError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise MinibertError(f"cannot read {source.path} as an Excel workbook: {first_line(error)}") from error


def _sheets(file: BinaryIO, data_only: bool) -> list[Any]:
    """openpyxl gives either the values or the formulas."""
    sheets = import_extra("openpyxl", "excel").load_workbook(file, read_only=True, data_only=data_only).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs record them wrongly, which would cut the table short
    return sheets


def _choose(source: Source, sheets: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    """The first sheet that holds anything, or if that lacks the columns, the one sheet that has them."""
    tops = {sheet: _top(_grid(*sheet)) for sheet in sheets}
    filled = [sheet for sheet in sheets if tops[sheet]] or sheets[:1]
    if len(filled) == 1:
        return filled[0]
    tables, misfits = [], []
    kind = MinibertError
    for sheet in filled:
        try:
            find_header(source, tops[sheet])
            tables.append(sheet)
        except Misfit as misfit:
            misfits.append(f"in sheet {sheet[0].title!r}, {misfit.cause}")
            if misfit.kind is NoLabelColumn:
                kind = NoLabelColumn
    if not tables:
        raise kind(f"{source.path}: {'; '.join(misfits[:3])}")
    if len(tables) > 1 and tables[0] != filled[0]:
        titles = some([values.title for values, _ in tables])
        raise MinibertError(f"{source.path} has several sheets of rows ({titles}): move the one to read to the front")
    warn(f"{source.path}: only the sheet {tables[0][0].title!r} is read; to read another, move it to the front")
    return tables[0]


def _top(grid: Grid) -> list[tuple[int, list]]:
    return list(itertools.islice((row for row in grid if not is_empty(row[1])), TOP))


def _grid(values: Any, formulas: Any) -> Grid:
    for line, (row, written) in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
        cells = [_shown(*pair) for pair in zip(row, written, strict=True)]
        while cells and cells[-1] == "":  # cells that have only a style
            cells.pop()
        yield line, cells


def _shown(cell: Any, written: Any) -> Any:
    value = cell.value
    if cell.data_type == "e":
        return ErrorValue(value)
    if written.data_type == "f" and cell.data_type == "n" and not value:
        formula = Formula(getattr(written.value, "text", written.value))
        formula.saved = value
        return formula
    if isinstance(value, str):
        text = ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # an emoji is two escapes
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return float(f"{value:.15g}")  # the digits that a spreadsheet keeps
    return "" if value is None else value


def _rows(source: Source, grid: Grid) -> Iterator[Row]:
    """Errors and formulas matter only in the columns that are read."""
    letter = import_extra("openpyxl.utils", "excel").get_column_letter
    as_written = []
    for line, cells, found in read_grid(source, grid, ragged=True):
        for role, at in ((role, at) for role, positions in found.positions.items() for at in positions):
            cell, name = cells[at], f"{letter(at + 1)}{line}"
            if isinstance(cell, ErrorValue):
                raise problem(source.path, line, f"cell {name} holds the error {cell}: mend it, or clear it")
            if not isinstance(cell, Formula):
                continue
            if role in ("text", "pair") or role == "id" and cell.saved is None:
                as_written.append(name)
            elif cell.saved is None:
                cause = f"cell {name} is a formula with no saved value: open the workbook in a spreadsheet, and save it"
                raise problem(source.path, line, cause)
            else:
                cells[at] = cell.saved
        yield make_row(source, line, cells, found)
    if as_written:
        cause = f"{len(as_written):,} cell(s) that begin with = are read as they are written ({some(as_written)})"
        warn(f"{source.path}: {cause}; if they are formulas, open the workbook in a spreadsheet, and save it")
