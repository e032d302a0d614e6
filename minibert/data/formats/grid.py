"""A grid of cells, as in a CSV file or a sheet: its header is found, and each row is held to it."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...errors import MinibertError, some, warn
from ..columns import MAX_ADVISED_COLUMNS, Columns, Layout, label_columns_advice, locate, name_key, shell_flag
from ..files import FlagError, peek
from ..rows import Source

GridRow = tuple[int, list]  # the line on which a row starts, and its cells
Grid = Iterator[GridRow]
UNNAMED = re.compile(r"\s*|Unnamed: \d+")  # The second is how pandas saves the first.


class Misfit(Exception):
    """The cells do not make the wanted table. A reader may know a better remedy: another separator, or sheet."""

    def __init__(self, where: str, cause: str, remedy: str = "", kind: type[MinibertError] = FlagError) -> None:
        self.where = where
        self.cause = cause
        self.remedy = remedy
        self.kind = kind

    def as_error(self) -> MinibertError:
        message = f"{self.where}: {self.cause}"
        if self.remedy:
            message += f": {self.remedy}"
        return self.kind(message)


class NoHeader(Misfit):
    """No row looks like a header. The cause ends with an example of --columns."""


class HeaderScore(NamedTuple):
    """How much a row looks like a header. Scores compare as tuples, so the strongest sign comes first."""

    has_text: bool = False
    has_label: bool = False
    has_sure_name: bool = False  # one that a title or a row of data is unlikely to hold
    has_several_cells: bool = False


def is_empty(cells: Sequence[object]) -> bool:
    texts = map(str, cells)
    return not any(map(str.strip, texts))


def header_scores(columns: Columns, rows: Sequence[Sequence[object]]) -> list[HeaderScore]:
    """A score for each row. A title may be the one word "Review", and a row of data may have the label "question"."""
    wanted = {"text", "pair", "label"} if columns.labelled else {"text", "pair"}
    # If several rows hold the word "text", it is a value, such as a message's type.
    rows_naming_text = {tuple(map(str, cells)) for cells in rows if "text" in map(name_key, cells)}
    scores = []
    widest_above = 0
    headers_above: list[tuple[set[str], int]] = []  # each one's roles, and where its last cell is
    for cells in rows:
        width = sum(map(bool, cells))
        end = max((position for position, cell in enumerate(cells) if cell), default=0)
        roles = columns.roles(cells)
        names_text = rows_naming_text == {tuple(map(str, cells))}
        has_sure_name = bool(columns.text) or "id" in roles or "pair" in roles or names_text
        is_data = 1 < width <= widest_above and not ("label" in roles or has_sure_name)
        # An earlier row with the wanted columns stays the header, unless it is narrower, as a title is.
        is_under_header = any(roles & wanted <= its_roles and end <= its_end for its_roles, its_end in headers_above)
        if "text" in roles and not is_data and not is_under_header:
            scores.append(HeaderScore(True, "label" in roles, has_sure_name, width > 1))
            headers_above.append((roles, end))
        else:
            scores.append(HeaderScore())
        widest_above = max(widest_above, width)
    return scores


def find_header(source: Source, top: list[GridRow]) -> tuple[int, Layout]:
    """The header's line, which is 0 if the user named the columns, and the columns to read."""
    columns = source.columns
    lines = [line for line, cells in top if not is_empty(cells)]
    rows = [cells for _, cells in top if not is_empty(cells)]
    scores = header_scores(columns, rows)
    index = 0 if columns.names else scores.index(max(scores))
    header = columns.names or tuple(map(str, rows[index]))
    try:
        layout = locate(columns, header)
    except MinibertError as error:
        advice = label_columns_advice(columns, header, rows[index + 1 :])
        where = source.at(lines[index])
        if columns.names:
            advice += "; or call them text and label in --columns"
        elif not advice and not scores[index].has_text and not columns.roles(header) & {"label", "id"}:
            raise NoHeader(where, f"{error}{_no_header_advice(columns, rows)}", kind=type(error)) from None
        raise Misfit(where, f"{error}{advice}", kind=type(error)) from None
    header_line = 0 if columns.names else lines[index]
    return header_line, layout


def read_grid(source: Source, grid: Grid, *, ragged: bool = False) -> Iterator[tuple[int, list, Layout]]:
    """The rows below the header. In a `ragged` grid, a row of another width is no sign of a stray separator."""
    top, grid = peek(itertools.dropwhile(lambda row: is_empty(row[1]), grid))
    if not top:
        return
    first_line, _ = top[0]
    header_line, layout = find_header(source, top)
    if first_line < header_line:
        warn(f"{source.name}: the header is on line {header_line}, and the text above it is left out")

    columns = source.columns
    header = list(layout.header)
    needed_width = 1 + max(max(positions) for positions in layout.positions.values())
    named_ends = [position + 1 for position, name in enumerate(header) if not UNNAMED.fullmatch(name)]
    named_width = max([needed_width, *named_ends])
    # The header may be a row of data whose label is a word such as "question". Then that word comes again below it.
    header_may_be_data = not (columns.names or columns.text or "label" in columns.roles(header))
    text_at = layout.positions["text"][0]

    spilled_lines = []
    for line, cells in _body(grid, header_line, len(header)):
        if cells == header or (line == first_line and list(map(name_key, cells)) == list(map(name_key, header))):
            warn(f"{source.at(line)}: left out, being the header again")  # This is usual in joined files.
            continue
        if ragged:
            cells += [""] * (needed_width - len(cells))
        elif len(cells) < needed_width or (len(cells) > len(header) and not is_empty(cells[len(header) :])):
            raise _wrong_width(source, line, len(cells), len(header), top)
        if len(cells) > named_width and not is_empty(cells[named_width:]):
            spilled_lines.append(line)
        if header_may_be_data and cells[text_at] == header[text_at]:
            advice = _no_header_advice(columns, [cells for _, cells in top])
            warn(f"{source.at(line)}: the text is {header[text_at]!r}, which is its column's name{advice}")
            header_may_be_data = False
        yield line, cells, layout
    if spilled_lines:
        cause = f"{len(spilled_lines):,} row(s) run into unnamed columns, which are not read"
        remedy = "if a text has been split there, put it back into one cell"
        warn(f"{source.name}: {cause}, on line {some(spilled_lines)}: {remedy}")


def _body(grid: Grid, header_line: int, width: int) -> Grid:
    """The rows of data. In a table of one column, an empty line between rows is a blank text."""
    empty_lines: list[int] = []
    for line, cells in grid:
        if line <= header_line:
            continue
        if width > 1:
            if not is_empty(cells):
                yield line, cells
        elif cells:
            for empty_line in empty_lines:
                yield empty_line, [""]
            empty_lines.clear()
            yield line, cells
        else:
            empty_lines.append(line)


def _wrong_width(source: Source, line: int, width: int, header_width: int, top: list[GridRow]) -> Misfit:
    remedy = "put quotes around a text that holds the separator or a line break, or give --separator or --quote"
    if not source.columns.names:
        return Misfit(source.at(line), f"{width} cell(s) where the header has {header_width}", remedy)
    rows = [cells for _, cells in top if not is_empty(cells)]
    if width > 1 and all(len(cells) == width for cells in rows):
        remedy = f"name every column, in order, as in {_columns_flag(source.columns, rows)}"
    return Misfit(source.at(line), f"{width} cell(s) where --columns names {header_width}", remedy)


def _no_header_advice(columns: Columns, rows: Sequence[Sequence[object]]) -> str:
    return f"; if the file has no header, name its columns, as in {_columns_flag(columns, rows)}"


def _columns_flag(columns: Columns, rows: Sequence[Sequence[object]]) -> str:
    """A --columns to suggest. The text is likely the longest column, and the label the one that repeats itself most."""
    table = [list(map(str, column)) for column in zip(*rows, strict=False)]  # [columns, rows]
    is_ragged = len({len(cells) for cells in rows}) > 1
    if len(table) < 2 or is_ragged:
        return shell_flag("columns", "text,label" if columns.labelled else "text")

    def length(position: int) -> int:
        return sum(map(len, table[position]))

    def unlikeliness_as_label(position: int) -> tuple[bool, bool, int, int]:
        values = set(table[position])
        return "" in values, len(values) == 1, len(values), -position

    *others, text_at = sorted(range(len(table)), key=length)
    label_at = min(others, key=unlikeliness_as_label)
    names = [f"column{position + 1}" for position in range(len(table))]
    names[text_at] = "text"
    names[label_at] = "label"
    return shell_flag("columns", ",".join(names[:MAX_ADVISED_COLUMNS]))
