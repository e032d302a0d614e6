"""CSV and TSV as people save them."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterator

from .columns import Columns
from .files import MAX_ROW_CHARACTERS, problem, too_long

HEADER_SEARCH = 30  # lines
SEPARATORS = ",\t;|"
NO_SEPARATOR = "\x1f"  # in a table of one column, a comma is part of the text
QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"(?=\t|$)')
OPEN_CELL = re.compile(r'(?:^|\t)"[^"\t]*(?:""[^"\t]*)*$')
CELL_GOES_ON = re.compile(r'[^"\t]*(?:""[^"\t]*)*("(?=\t|$)|$)')

Cells = Iterator[tuple[int, list]]  # each row with the line on which it starts


def read_cells(path: str, lines: Iterator[str], columns: Columns, usual: str) -> Cells:
    """The rows of a file. Lines above the header, which need follow no rules, come as one cell each."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    top = list(itertools.islice(lines, HEADER_SEARCH))
    start, separator = _find_header(top, columns, usual)
    yield from ((number, [line.strip(SEPARATORS + " \n")]) for number, line in enumerate(top[:start], 1))
    numbered = enumerate(itertools.chain(top[start:], lines), start + 1)
    yield from _tab_rows(path, numbered) if separator == "\t" else _csv_rows(path, numbered, separator, start)


def _find_header(top: list[str], columns: Columns, usual: str) -> tuple[int, str]:
    """The index of the header's line, and the separator that makes it one."""
    first = next((index for index, line in enumerate(top) if line.strip()), 0)
    splits = [
        (index, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for index, line in enumerate(top)
        for separator in dict.fromkeys(usual + SEPARATORS)
    ]
    if not splits:
        return 0, usual
    if columns.names:
        fits = [separator for index, separator, cells in splits if index == first and len(cells) == len(columns.names)]
        return 0, NO_SEPARATOR if len(columns.names) == 1 else [*fits, usual][0]
    index, separator, cells = max(splits, key=lambda split: columns.likeness(split[2]))
    if not any(columns.likeness(cells)):  # no header; the error should still list the first row's cells
        index, separator, cells = max(splits, key=lambda split: (split[0] == first, len(split[2]) > 1))
    return index, separator if len(cells) > 1 else NO_SEPARATOR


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


def _tab_rows(path: str, lines: Iterator[tuple[int, str]]) -> Cells:
    """Spreadsheets quote TSV cells and most corpora do not. So a quote counts only where it encloses a whole cell."""
    unread: deque[tuple[int, str]] = deque()

    def next_line() -> tuple[int, str] | None:
        return unread.popleft() if unread else next(lines, None)

    while numbered := next_line():
        number, row = numbered
        # A quoted cell may hold line breaks. If a tab comes before its end, the quote was a stray one.
        while '"' in row and OPEN_CELL.search(row):
            ahead, size, closed = [], len(row), False
            while not closed and (following := next_line()):
                ahead.append(following)
                if (size := size + len(following[1])) > MAX_ROW_CHARACTERS:
                    raise too_long(path, number)
                if not (rest := CELL_GOES_ON.match(following[1])):
                    break
                closed = rest[1] == '"'
            if not closed:
                unread.extendleft(reversed(ahead))
                break
            row += "".join(line for _, line in ahead)
        yield number, _split_tabs(row.removesuffix("\n"))


def _split_tabs(row: str) -> list[str]:
    if '"' not in row:
        return row.split("\t")
    cells, start = [], 0
    while start <= len(row):
        quoted = QUOTED_CELL.match(row, start)
        end = quoted.end() if quoted else row.find("\t", start) % (len(row) + 1)
        cells.append(row[start + 1 : end - 1].replace('""', '"') if quoted else row[start:end])
        start = end + 1
    return cells
