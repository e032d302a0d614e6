"""Rows from a grid of cells, as in a CSV file or a sheet: the header is found, and each row is held to it."""

import itertools
import re
from collections.abc import Iterator

from ..errors import MinibertError, some, warn
from . import advice
from .columns import ColumnError, Found, locate, plain
from .files import display_name, peek
from .rows import Source

Grid = Iterator[tuple[int, list]]  # each row's cells, with the line on which it starts
UNNAMED = re.compile(r"\s*|Unnamed: \d+")  # the second is how pandas saves the first


class Misfit(MinibertError):
    """The cells do not make the table that is wanted. Split in another way, they might."""

    def __init__(
        self, source: Source, line: int, cause: str, remedy: str = "", kind: type[MinibertError] = MinibertError
    ) -> None:
        self.kind = kind
        self.where, self.cause, self.remedy = f"{display_name(source.path)}, line {line}", cause, remedy
        super().__init__(f"{self.where}: {cause}" + (f": {remedy}" if remedy else ""))


def is_empty(cells: list) -> bool:
    return not any(map(str.strip, map(str, cells)))


def find_header(source: Source, top: list[tuple[int, list]]) -> tuple[int, list[str], Found]:
    """The header's line (0 if the user named the columns), its names, and the columns to read."""
    columns = source.columns
    lines, rows = zip(*((line, cells) for line, cells in top if not is_empty(cells)), strict=True)
    likeness = columns.likeness(rows)
    index = 0 if columns.names else likeness.index(max(likeness))
    header = [str(name) for name in columns.names or rows[index]]
    try:
        return 0 if columns.names else lines[index], header, locate(columns, tuple(header))
    except ColumnError as error:
        hint = advice.label_columns(columns, header, rows[index + 1 :])
        if columns.names:
            hint += "; or call them text and label in --columns"
        elif not hint and not likeness[index] and not columns.roles(header) & {"label", "id"}:
            hint = advice.no_header(columns, rows)
        raise Misfit(source, lines[index], f"{error}{hint}", kind=error.kind) from None


def read_grid(source: Source, grid: Grid, *, ragged: bool = False) -> Iterator[tuple[int, list, Found]]:
    """The rows of data. In a `ragged` grid, a row may be of any length without a separator having gone astray."""
    top, grid = peek(itertools.dropwhile(lambda row: is_empty(row[1]), grid))
    if not top:
        return
    name, columns = display_name(source.path), source.columns
    header_line, header, found = find_header(source, top)
    if top[0][0] < header_line:
        warn(f"{name}: the header is on line {header_line}, and the text above it is left out")
    needed = 1 + max(max(positions) for positions in found.positions.values())
    named = max([needed, *(at + 1 for at, column in enumerate(header) if not UNNAMED.fullmatch(column))])
    # The header may be a row of data whose label is a word such as "question". Then that word comes again below it.
    text_at = found.positions["text"][0]
    is_guessed = not (columns.names or columns.text or "label" in columns.roles(header))

    body = itertools.dropwhile(lambda row: row[0] <= header_line, grid)
    spilled = []
    for line, cells in _with_gaps(body) if len(header) == 1 else (row for row in body if not is_empty(row[1])):
        if cells == header or line == top[0][0] and list(map(plain, cells)) == list(map(plain, header)):
            warn(f"{name}, line {line}: left out, being the header again")  # as when files have been joined
            continue
        if ragged:
            cells += [""] * (needed - len(cells))
        elif len(cells) < needed or cells[len(header) :] and not is_empty(cells[len(header) :]):
            raise _wrong_width(source, line, cells, header, top)
        if len(cells) > named and not is_empty(cells[named:]):
            spilled.append(line)
        if is_guessed and cells[text_at] == header[text_at]:
            hint = advice.no_header(columns, [cells for _, cells in top])
            warn(f"{name}, line {line}: the text is {header[text_at]!r}, which is its column's name{hint}")
            is_guessed = False
        yield line, cells, found
    if spilled:
        cause = f"{len(spilled):,} row(s) run into unnamed columns, which are not read, on line {some(spilled)}"
        warn(f"{name}: {cause}: if a text has been split there, put it back into one cell")


def _with_gaps(grid: Grid) -> Grid:
    """In a table of one column, a line with no cell is a blank text, unless no row follows it."""
    gaps: list[int] = []
    for line, cells in grid:
        if cells:
            yield from ((gap, [""]) for gap in gaps)
            gaps.clear()
            yield line, cells
        else:
            gaps.append(line)


def _wrong_width(source: Source, line: int, cells: list, header: list[str], top: list[tuple[int, list]]) -> Misfit:
    remedy = "put quotes around a text that holds the separator or a line break, or give --separator or --quote"
    if not source.columns.names:
        return Misfit(source, line, f"{len(cells)} cell(s) where the header has {len(header)}", remedy)
    rows = [cells for _, cells in top if not is_empty(cells)]
    if len(cells) > 1 and all(len(others) == len(cells) for others in rows):
        remedy = f"name every column, in order, as in {advice.column_names(source.columns, rows)}"
    return Misfit(source, line, f"{len(cells)} cell(s) where --columns names {len(header)}", remedy)
