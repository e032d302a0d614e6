"""CSV and TSV as people save them."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterator

from ..errors import warn
from .columns import Columns
from .files import MAX_ROW_CHARACTERS, display_name, problem, too_long

HEADER_SEARCH = 30  # lines
SEPARATORS = ",\t;|"
NO_SEPARATOR = "\x1f"  # in a table of one column, a comma is part of the text
QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"(?=\t|$)')
OPEN_CELL = re.compile(r'"[^"]*(?:""[^"]*)*')
CELL_GOES_ON = re.compile(r'[^"]*(?:""[^"]*)*("(?=\t|$)|\Z)')

Cells = Iterator[tuple[int, list]]  # each row with the line on which it starts


def read_cells(path: str, lines: Iterator[str], columns: Columns, usual: str) -> Cells:
    """The rows of a file. Lines above the header, which need follow no rules, come as one cell each."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    top = list(itertools.islice(lines, HEADER_SEARCH))
    start, separator = _find_header(top, columns, usual)
    yield from ((number, [line.strip(SEPARATORS + " \n")]) for number, line in enumerate(top[:start], 1))
    numbered = enumerate(itertools.chain(top[start:], lines), start + 1)
    if separator == "\t" and top:
        yield from _tab_rows(path, numbered, len(columns.names) or top[start].count("\t") + 1)
    else:
        yield from _csv_rows(path, numbered, separator, start)


def _find_header(top: list[str], columns: Columns, usual: str) -> tuple[int, str]:
    """The index of the header's line, and the separator that makes it one."""
    first = next((index for index, line in enumerate(top) if line.strip()), 0)
    if not top:
        return 0, usual
    tables = {
        separator: [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in top]
        for separator in usual + SEPARATORS
    }
    if columns.names:
        fits = [separator for separator, rows in tables.items() if len(rows[first]) == len(columns.names)]
        return 0, NO_SEPARATOR if len(columns.names) == 1 else [*fits, usual][0]
    likeness = {separator: columns.likeness(rows) for separator, rows in tables.items()}

    def rank(candidate: tuple[int, str]) -> tuple:
        index, separator = candidate  # with no header, the first row wins, so that the error lists its cells
        return likeness[separator][index], index == first, len(tables[separator][index]) > 1

    index, separator = max(itertools.product(range(len(top)), tables), key=rank)
    return index, separator if len(tables[separator][index]) > 1 else NO_SEPARATOR


def _csv_rows(path: str, lines: Iterator[tuple[int, str]], separator: str, skipped: int) -> Cells:
    reader = csv.reader((line for _, line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    start = skipped + 1
    try:
        for cells in reader:
            yield start, cells
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(path, start) from error
        cause = 'a quote opens here and is not closed at the end of its cell: close it, and write a quote in text as ""'
        raise problem(path, start, cause) from error


def _tab_rows(path: str, lines: Iterator[tuple[int, str]], width: int) -> Cells:
    """Spreadsheets quote TSV cells and most corpora do not. So a quote counts only where it encloses a whole cell."""
    unread: deque[tuple[int, str]] = deque()
    has_warned = False

    def next_line() -> tuple[int, str] | None:
        return unread.popleft() if unread else next(lines, None)

    while numbered := next_line():
        number, row = numbered
        cells, is_open = _split_tabs(row)
        while is_open:  # a quoted cell may hold line breaks, so look ahead for its end
            ahead, size, closed = [], len(row), False
            while not closed and size <= MAX_ROW_CHARACTERS and (following := next_line()):
                ahead.append(following)
                size += len(following[1])
                if not (rest := CELL_GOES_ON.match(following[1])):
                    break
                closed = rest[1] == '"'
            more = [line for _, line in ahead]
            if size > MAX_ROW_CHARACTERS and not any("\t" in line for line in more):
                raise too_long(path, number)
            # A quotation may also run over several sentences, each of which is a row.
            are_rows = all(line.count("\t") == width - 1 for line in (row, *more) if line != "\n")
            if closed and are_rows and not has_warned:
                where = f"{display_name(path)}, lines {number} to {ahead[-1][0]}"
                warn(f"{where}: read as rows with quotes in their texts; if they are one cell, save the table as CSV")
                has_warned = True
            if are_rows or not closed:
                unread.extendleft(reversed(ahead))
                break
            row += "".join(more)
            cells, is_open = _split_tabs(row)
        yield number, cells


def _split_tabs(row: str) -> tuple[list[str], bool]:
    """The cells, and whether one of them opens a quote that the row does not close."""
    row = row.removesuffix("\n")
    if '"' not in row:
        return row.split("\t"), False
    cells, start, is_open = [], 0, False
    while start <= len(row):
        quoted = QUOTED_CELL.match(row, start)
        is_open |= bool(OPEN_CELL.fullmatch(row, start))
        end = quoted.end() if quoted else row.find("\t", start) % (len(row) + 1)
        cells.append(row[start + 1 : end - 1].replace('""', '"') if quoted else row[start:end])
        start = end + 1
    return cells, is_open
