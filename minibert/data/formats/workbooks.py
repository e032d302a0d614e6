"""An Excel workbook, with its cells as the sheet shows them."""

import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from ...errors import MinibertError, first_line, import_extra, some, warn
from ..columns import NoLabelColumn
from ..files import TOP, FlagError
from ..rows import Row, Source, make_row
from .grid import Grid, GridRow, Misfit, find_header, is_empty, read_grid

if TYPE_CHECKING:
    from openpyxl.cell import Cell
    from openpyxl.worksheet.worksheet import Worksheet

ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")  # how a workbook holds a character that XML cannot
RECALCULATE = "open the workbook in a spreadsheet, and save it"


class ErrorValue(str):
    """A cell such as #N/A."""


class Formula(str):
    """A formula that no spreadsheet has worked out. Libraries save any text that begins with = as one."""

    saved: int | None = None  # Some libraries give it the value 0.


class Sheet(NamedTuple):
    """A sheet that is opened twice, since openpyxl gives either its values or its formulas."""

    values: "Worksheet"
    formulas: "Worksheet"

    @property
    def title(self) -> str:
        return self.values.title

    def grid(self) -> Grid:
        for line, (values, formulas) in enumerate(zip(self.values.rows, self.formulas.rows, strict=True), 1):
            cells = list(map(_as_shown, values, formulas))
            while cells and cells[-1] == "":  # These have only a style.
                cells.pop()
            yield line, cells

    def top(self) -> list[GridRow]:
        filled = ((line, cells) for line, cells in self.grid() if not is_empty(cells))
        return list(itertools.islice(filled, TOP))


def read_workbook(source: Source) -> Iterator[Row]:
    try:
        with open(source.path, "rb") as file:
            values = _worksheets(file, data_only=True)
            formulas = _worksheets(file, data_only=False)
            sheet = _choose_sheet(source, list(map(Sheet, values, formulas)))
            yield from _rows(source, sheet)
    except Misfit as misfit:
        raise misfit.as_error() from None
    except MinibertError:
        raise
    except (OSError, LookupError, SyntaxError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise MinibertError(f"cannot read {source.path} as an Excel workbook: {first_line(error)}") from error


def _worksheets(file: BinaryIO, data_only: bool) -> list["Worksheet"]:
    openpyxl = import_extra("openpyxl", "excel")
    worksheets = openpyxl.load_workbook(file, read_only=True, data_only=data_only).worksheets
    for worksheet in worksheets:
        worksheet.reset_dimensions()  # Some programs record them wrongly, which would cut the table short.
    return worksheets


def _choose_sheet(source: Source, sheets: list[Sheet]) -> Sheet:
    """The first sheet that holds anything, or if that lacks the columns, the one sheet that has them."""
    tops = {sheet: sheet.top() for sheet in sheets}
    filled = [sheet for sheet in sheets if tops[sheet]]
    if len(filled) <= 1:
        return filled[0] if filled else sheets[0]

    tables = []
    misfits = []
    for sheet in filled:
        try:
            find_header(source, tops[sheet])
            tables.append(sheet)
        except Misfit as misfit:
            misfits.append((sheet.title, misfit))
    if not tables:
        shown = misfits[:3]
        causes = "; ".join(f"in sheet {title!r}, {misfit.cause}" for title, misfit in shown)
        lacks_label = any(misfit.kind is NoLabelColumn for _, misfit in shown)
        kind = NoLabelColumn if lacks_label else FlagError
        raise kind(f"{source.path}: {causes}")
    if len(tables) > 1 and tables[0] != filled[0]:
        titles = some([sheet.title for sheet in tables])
        raise MinibertError(f"{source.path} has several sheets of rows ({titles}): move the one to read to the front")
    warn(f"{source.path}: only the sheet {tables[0].title!r} is read; to read another, move it to the front")
    return tables[0]


def _as_shown(cell: "Cell", written: "Cell") -> object:
    """What the sheet shows in a cell. `written` is the same cell, with its formula in place of its value."""
    value = cell.value
    if cell.data_type == "e":
        return ErrorValue(value)
    if written.data_type == "f" and cell.data_type == "n" and not value:
        formula = Formula(getattr(written.value, "text", written.value))  # An array formula is an object.
        formula.saved = value
        return formula
    if isinstance(value, str):
        text = ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # An emoji is two escapes.
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return float(f"{value:.15g}")  # A spreadsheet keeps 15 digits.
    return "" if value is None else value


def _rows(source: Source, sheet: Sheet) -> Iterator[Row]:
    """A sheet's rows. Error values and formulas matter only in the columns that are read."""
    column_letter = import_extra("openpyxl.utils", "excel").get_column_letter
    read_as_written = []
    for line, cells, layout in read_grid(source, sheet.grid(), ragged=True):
        read = [(role, position) for role, positions in layout.positions.items() for position in positions]
        for role, position in read:
            cell = cells[position]
            name = f"{column_letter(position + 1)}{line}"
            if isinstance(cell, ErrorValue):
                raise MinibertError(f"{source.at(line)}: cell {name} holds the error {cell}: mend it, or clear it")
            if not isinstance(cell, Formula):
                continue
            if role in ("text", "pair") or (role == "id" and cell.saved is None):
                read_as_written.append(name)
            elif cell.saved is None:
                raise MinibertError(f"{source.at(line)}: cell {name} is a formula with no saved value: {RECALCULATE}")
            else:
                cells[position] = cell.saved
        yield make_row(source, line, cells, layout)
    if read_as_written:
        cause = f"{len(read_as_written):,} cell(s) that begin with = are read as they are written"
        warn(f"{source.path}: {cause} ({some(read_as_written)}); if they are formulas, {RECALCULATE}")
