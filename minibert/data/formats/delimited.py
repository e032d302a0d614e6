"""CSV and TSV as people save them: where the table starts, which separator it has, and how lines become cells."""

import csv
import functools
import itertools
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...errors import MinibertError, warn
from ..columns import NoLabelColumn, shell_flag
from ..files import MAX_ROW_CHARACTERS, TOP, FlagError, too_long
from ..rows import Row, Source, make_row
from .grid import Grid, HeaderScore, Misfit, NoHeader, find_header, header_scores, is_empty, read_grid

SEPARATORS = ",\t;|"
RARE_SEPARATORS = ("|||", "||", "::", "@", "~", "^", "#", ":")  # Texts hold these too, so they are only suggested.
NO_SEPARATOR = "\x1f"  # In a table of one column, a comma is part of the text.
EXCELS_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*')
_cell_limit_lock = threading.Lock()

Line = tuple[int, str]  # its number, and its text


class Dialect(NamedTuple):
    separator: str
    quote: str  # "" for none

    @property
    def is_csv(self) -> bool:
        """Files with these separators follow CSV's rules for quotes. Most others are corpora, which follow none."""
        return bool(self.quote) and self.separator in (",", ";", "|", NO_SEPARATOR)


def read_delimited(source: Source, lines: Iterator[str], usual_separator: str) -> Iterator[Row]:
    top = list(itertools.islice(lines, TOP))
    if not top:
        return
    separators = [usual_separator, *SEPARATORS.replace(usual_separator, "")]
    if declared := EXCELS_SEPARATOR_LINE.fullmatch(top[0]):
        separators = [declared[1]]
        top[0] = "\n"
    if source.separator:
        separators = [source.separator]
    dialects = [Dialect(separator, source.quote) for separator in separators]

    if source.columns.names:
        start = _first_filled(top)
        dialect = _dialect_without_header(source, top, dialects)
        width = len(source.columns.names)
    else:
        start, dialect = _header_and_dialect(source, top, dialects)
        width = len(_try_line(top[start], dialect))

    # Lines above the header need follow no rules, so each is one cell.
    above = [(number, [line.strip(SEPARATORS + " \n")]) for number, line in enumerate(top[:start], 1)]
    table = itertools.chain(top[start:], lines)
    if dialect.is_csv:
        below = _csv_rows(source, table, start + 1, dialect)
    else:
        below = _loose_rows(source, table, start + 1, dialect, width)
    try:
        for line, cells, layout in read_grid(source, itertools.chain(above, below)):
            row = make_row(source, line, cells, layout)
            yield row._replace(has_semicolons=True) if dialect.separator == ";" else row
    except Misfit as misfit:
        raise _advise_dialect(misfit, source, top[start:], start + 1, dialect) from None


# Choosing the dialect, from the first lines


def _header_and_dialect(source: Source, top: list[str], dialects: list[Dialect]) -> tuple[int, Dialect]:
    """The index of the line that looks most like a header, and the dialect in which it does."""
    rows = {dialect: [_try_line(line, dialect) for line in top] for dialect in dialects}
    scores = {dialect: header_scores(source.columns, rows[dialect]) for dialect in dialects}
    is_even = {dialect: _even_width(top, dialect) > 1 for dialect in dialects}
    first = _first_filled(top)

    def rank(candidate: tuple[int, Dialect]) -> tuple[HeaderScore, bool, bool, bool]:
        """With no header at all, the first row wins, so that the error lists its cells."""
        index, dialect = candidate
        return scores[dialect][index], index == first, len(rows[dialect][index]) > 1, is_even[dialect]

    # If a separator makes a header of the first line, then any other that a text may hold is no separator.
    splitting = [each for each in dialects if scores[each][first].has_several_cells and is_even[each]]
    index, dialect = max(itertools.product(range(len(top)), splitting or dialects), key=rank)
    if len(rows[dialect][index]) <= 1 and not source.separator:
        dialect = Dialect(NO_SEPARATOR, source.quote)
    return index, dialect


def _dialect_without_header(source: Source, top: list[str], dialects: list[Dialect]) -> Dialect:
    """The dialect that gives the most rows a cell for each of the user's names."""
    width = len(source.columns.names)
    even_widths = {dialect: _even_width(top, dialect) for dialect in dialects}
    if width == 1 and not source.separator:
        widest = max(even_widths.values())
        if len(top) > 1 and widest > 1:
            cause = f"each line is read as one text, but they look like {widest} columns"
            warn(f"{source.name}: {cause}; if they are, name every one in --columns")
        return Dialect(NO_SEPARATOR, source.quote)

    def rank(dialect: Dialect) -> tuple[bool, bool, bool, int]:
        is_even = even_widths[dialect] > 1
        is_tabbed = dialect.separator == "\t" and is_even  # Texts are full of commas, but seldom of tabs.
        fitting_rows = sum(len(cells) == width for cells in _filled_rows(top, dialect))
        return is_tabbed, even_widths[dialect] == width, is_even, fitting_rows

    best, *others = sorted(dialects, key=rank, reverse=True)
    if others and even_widths[best] == width and rank(others[0]) == rank(best):
        cause = f"{source.name} is split at {best.separator!r}, but another separator fits too"
        warn(f"{cause}: if it is that one, give {shell_flag('separator', others[0].separator)}")
    return best


def _advise_dialect(misfit: Misfit, source: Source, lines: list[str], first_line: int, tried: Dialect) -> MinibertError:
    """The misfit as an error, with the flags under which the first lines do make a table, if there are any."""
    columns = source.columns

    def rank(dialect: Dialect) -> tuple[bool, bool, bool]:
        width = _even_width(lines, dialect)
        if width <= 1:
            return False, False, False
        has_header = not columns.names and "text" in columns.roles(_filled_rows(lines, dialect)[0])
        return True, has_header, width == len(columns.names)

    separators = [tried.separator, *SEPARATORS, *RARE_SEPARATORS]
    quotes = [tried.quote, "", "'", '"']
    best = max((Dialect(separator, quote) for separator in separators for quote in quotes), key=rank)
    if best == tried or not any(rank(best)) or len(columns.names) == 1:
        return misfit.as_error()

    changes = []
    if best.separator != tried.separator:
        changes.append(shell_flag("separator", best.separator.replace("\t", "tab")))
    if best.quote != tried.quote:
        changes.append(shell_flag("quote", best.quote or "none"))
    flags = " ".join(changes)
    try:
        find_header(source, list(enumerate(_try_lines(lines, best), first_line)))
    except Misfit as further:
        message = f"{further.where}: the file seems to need {flags}; even so, {further.cause}"
        if isinstance(further, NoHeader):
            message += f" {flags}"  # With these, its example works as it stands.
        return NoLabelColumn(message) if further.kind is NoLabelColumn else FlagError(message)
    if not misfit.remedy:
        return FlagError(f"{misfit.where}: the header is not split as it should be: give {flags}")
    if isinstance(misfit, OpenQuote) and best == tried._replace(quote=""):
        return misfit.as_error()  # Its remedy offers this flag already, after the likelier cure.
    return FlagError(f"{misfit.where}: {misfit.cause}: give {flags}, with which the first lines fit")


def _first_filled(lines: list[str]) -> int:
    return next((index for index, line in enumerate(lines) if line.strip()), 0)


def _even_width(lines: list[str], dialect: Dialect) -> int:
    """The number of cells in each row, or 0 if it varies."""
    rows = _filled_rows(lines, dialect)
    if len(lines) == TOP and len(rows) > 1:
        rows.pop()  # The last row may go on in lines that have not been read.
    widths = {len(cells) for cells in rows}
    return widths.pop() if len(widths) == 1 else 0


def _filled_rows(lines: list[str], dialect: Dialect) -> list[list[str]]:
    return [cells for cells in _try_lines(lines, dialect) if not is_empty(cells)]


def _try_line(line: str, dialect: Dialect) -> list[str]:
    rows = _try_lines([line], dialect)
    return rows[0] if rows else []


def _try_lines(lines: list[str], dialect: Dialect) -> list[list[str]]:
    """Split a few lines without any complaint, to see whether the dialect suits them."""
    if not dialect.is_csv:
        return [_loose_cells(line, dialect)[0] for line in lines]
    try:
        return list(_parse_csv(lines, dialect, strict=False))
    except csv.Error:
        return []


# Splitting by CSV's rules


class OpenQuote(Misfit):
    """A quoted cell has no end."""


def _csv_rows(source: Source, lines: Iterator[str], first_line: int, dialect: Dialect) -> Grid:
    row_lines: list[str] = []  # those of the row that is being parsed

    def recorded_lines() -> Iterator[str]:
        for line in lines:
            row_lines.append(line)
            yield line

    number = first_line
    try:
        for cells in _parse_csv(recorded_lines(), dialect, strict=True):
            yield number, cells
            number += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        if sum(map(len, row_lines)) > MAX_ROW_CHARACTERS:
            raise too_long(source.at(number)) from error
        cause = "a quote opens here and is not closed at the end of its cell"
        remedy = f"close it, and write a quote in text as {dialect.quote * 2}; if no cell is quoted, give --quote none"
        raise OpenQuote(source.at(number), cause, remedy) from error


def _parse_csv(lines: Iterable[str], dialect: Dialect, strict: bool) -> Iterator[list[str]]:
    """`csv.reader`, under our limit on a cell's size.

    The module has one limit for the whole process, so the caller's is put back after each row. Without the lock,
    a second thread could take our limit for the caller's.
    """
    separator, quote = dialect
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=strict)
    while True:
        with _cell_limit_lock:
            callers_limit = csv.field_size_limit(MAX_ROW_CHARACTERS + 1)
            try:
                cells = next(reader, None)
            finally:
                csv.field_size_limit(callers_limit)
        if cells is None:
            return
        yield cells


# Splitting loosely. Spreadsheets quote TSV cells and most corpora do not, so a quote counts only around a whole cell.


@functools.cache
def _quoted_text(dialect: Dialect) -> re.Pattern[str]:
    """The inside of a quoted cell. Its group is the closing quote, or is empty if the cell goes on in the next line."""
    separator, quote = map(re.escape, dialect)
    inside = f"[^{quote}]*(?:{quote}{quote}[^{quote}]*)*"
    closing = f"{quote}(?={separator}|$)"
    return re.compile(rf"{inside}({closing}|\Z)")


def _loose_rows(source: Source, lines: Iterator[str], first_line: int, dialect: Dialect, width: int) -> Grid:
    numbered = enumerate(lines, first_line)
    put_back: deque[Line] = deque()

    def next_line() -> Line | None:
        return put_back.popleft() if put_back else next(numbered, None)

    def is_whole_row(line: str) -> bool:
        return line.count(dialect.separator) == width - 1

    has_warned = False
    for number, row in iter(next_line, None):
        cells, is_open = _loose_cells(row, dialect)
        while is_open:
            ahead, is_closed = _rest_of_cell(source, (number, row), iter(next_line, None), dialect)
            later_lines = [line for _, line in ahead]
            # A quotation may also run over several sentences, each of which is a row.
            are_rows = all(is_whole_row(line) for line in (row, *later_lines) if line != "\n")
            if is_closed and are_rows and not has_warned:
                last_number, _ = ahead[-1]
                where = f"{source.name}, lines {number} to {last_number}"
                warn(f"{where}: read as rows with quotes in their texts; if they are one cell, save the table as CSV")
                has_warned = True
            if are_rows or not is_closed:
                put_back.extendleft(reversed(ahead))
                break
            row += "".join(later_lines)
            cells, is_open = _loose_cells(row, dialect)
        if len(cells) < width and is_whole_row(row):  # A quotation runs over two cells.
            cells = row.removesuffix("\n").split(dialect.separator)
        yield number, cells


def _rest_of_cell(source: Source, start: Line, lines: Iterator[Line], dialect: Dialect) -> tuple[list[Line], bool]:
    """Look for the end of a quoted cell. Returns the lines that were read, and whether the last one closes it."""
    number, row = start
    ahead = []
    size = len(row)
    is_closed = False
    while size <= MAX_ROW_CHARACTERS and not is_closed and (following := next(lines, None)):
        ahead.append(following)
        _, line = following
        size += len(line)
        inside = _quoted_text(dialect).match(line)
        if not inside:
            break
        is_closed = bool(inside[1])
    if size > MAX_ROW_CHARACTERS and not any(dialect.separator in line for _, line in ahead):
        raise too_long(source.at(number))
    return ahead, is_closed


def _loose_cells(row: str, dialect: Dialect) -> tuple[list[str], bool]:
    """A row's cells, and whether one of them opens a quote that the row does not close."""
    separator, quote = dialect
    row = row.removesuffix("\n")
    if not row:
        return [], False
    if not quote or quote not in row:
        return row.split(separator), False

    cells = []
    is_open = False
    start = 0
    while start <= len(row):
        inside = _quoted_text(dialect).match(row, start + 1) if row.startswith(quote, start) else None
        if inside and inside[1]:
            end = inside.end()
            cells.append(row[start + 1 : end - 1].replace(quote * 2, quote))
        else:
            is_open = is_open or inside is not None
            end = row.find(separator, start)
            if end == -1:
                end = len(row)
            cells.append(row[start:end])
        start = end + len(separator)
    return cells, is_open
