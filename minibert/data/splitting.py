"""Lines to cells, given the separator and the quote."""

import functools
import importlib.util
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import warn
from .files import MAX_ROW_CHARACTERS, display_name, too_long
from .grid import Grid, Misfit
from .rows import Source

NO_SEPARATOR = "\x1f"  # in a table of one column, a comma is part of the text
Lines = Iterator[tuple[int, str]]


def _own_csv_module() -> Any:
    """The limit on a cell's size belongs to the module. Raised in a copy, it changes for no other code or thread."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_ROW_CHARACTERS + 1)
    return module


csv = _own_csv_module()


class Dialect(NamedTuple):
    separator: str
    quote: str  # "" for none

    @property
    def is_csv(self) -> bool:
        """Files with these separators follow CSV's rules for quotes. Most others are corpora, which follow none."""
        return bool(self.quote) and self.separator in (",", ";", "|", NO_SEPARATOR)


def split(source: Source, lines: Lines, dialect: Dialect, start: int, width: int) -> Grid:
    """`lines` begin at number `start`, and a row should have `width` cells."""
    return _csv_rows(source, lines, dialect, start) if dialect.is_csv else _loose_rows(source, lines, dialect, width)


def try_split(lines: list[str], dialect: Dialect) -> list[list[str]]:
    """A few lines, without any complaint, to see whether the dialect suits them."""
    if dialect.is_csv:
        reader = csv.reader(lines, delimiter=dialect.separator, quotechar=dialect.quote, skipinitialspace=True)
        try:
            return list(reader) or [[]]
        except csv.Error:
            return [[]]
    return [_loose_cells(line, dialect)[0] for line in lines]


def _csv_rows(source: Source, lines: Lines, dialect: Dialect, start: int) -> Grid:
    texts = (line for _, line in lines)
    reader = csv.reader(texts, delimiter=dialect.separator, quotechar=dialect.quote, skipinitialspace=True, strict=True)
    line = start
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(source.path, line) from error
        remedy = f"close it, and write a quote in text as {dialect.quote * 2}; if no cell is quoted, give --quote none"
        raise Misfit(source, line, "a quote opens here and is not closed at the end of its cell", remedy) from error


def _loose_rows(source: Source, lines: Lines, dialect: Dialect, width: int) -> Grid:
    """Spreadsheets quote TSV cells and most corpora do not. So a quote counts only where it encloses a whole cell."""
    unread: deque[tuple[int, str]] = deque()
    separator, has_warned = dialect.separator, False

    def next_line() -> tuple[int, str] | None:
        return unread.popleft() if unread else next(lines, None)

    while numbered := next_line():
        number, row = numbered
        cells, is_open = _loose_cells(row, dialect)
        while is_open:  # a quoted cell may hold line breaks, so look ahead for its end
            ahead, size, closed = [], len(row), False
            while not closed and size <= MAX_ROW_CHARACTERS and (following := next_line()):
                ahead.append(following)
                size += len(following[1])
                if not (rest := _patterns(dialect).going_on.match(following[1])):
                    break
                closed = bool(rest[1])
            more = [line for _, line in ahead]
            if size > MAX_ROW_CHARACTERS and not any(separator in line for line in more):
                raise too_long(source.path, number)
            # A quotation may also run over several sentences, each of which is a row.
            are_rows = all(line.count(separator) == width - 1 for line in (row, *more) if line != "\n")
            if closed and are_rows and not has_warned:
                where = f"{display_name(source.path)}, lines {number} to {ahead[-1][0]}"
                warn(f"{where}: read as rows with quotes in their texts; if they are one cell, save the table as CSV")
                has_warned = True
            if are_rows or not closed:
                unread.extendleft(reversed(ahead))
                break
            row += "".join(more)
            cells, is_open = _loose_cells(row, dialect)
        if len(cells) < width == row.count(separator) + 1:  # a quotation that runs over two cells
            cells = row.removesuffix("\n").split(separator)
        yield number, cells


def _loose_cells(row: str, dialect: Dialect) -> tuple[list[str], bool]:
    """The cells, and whether one of them opens a quote that the row does not close."""
    (separator, quote), row = dialect, row.removesuffix("\n")
    if not quote or quote not in row:
        return row.split(separator) if row else [], False
    patterns = _patterns(dialect)
    cells, start, is_open = [], 0, False
    while start <= len(row):
        quoted = patterns.quoted.match(row, start)
        is_open |= bool(patterns.opened.fullmatch(row, start))
        end = quoted.end() if quoted else row.find(separator, start) % (len(row) + 1)
        cells.append(row[start + 1 : end - 1].replace(quote * 2, quote) if quoted else row[start:end])
        start = end + len(separator)
    return cells, is_open


class Patterns(NamedTuple):
    quoted: re.Pattern  # a whole cell
    opened: re.Pattern  # the first line of one
    going_on: re.Pattern  # a later line, with the closing quote as its group


@functools.cache
def _patterns(dialect: Dialect) -> Patterns:
    separator, quote = map(re.escape, dialect)
    inside = f"[^{quote}]*(?:{quote}{quote}[^{quote}]*)*"
    closing = f"{quote}(?={separator}|$)"
    return Patterns(*map(re.compile, (quote + inside + closing, quote + inside, rf"{inside}({closing}|\Z)")))
