"""CSV and TSV as people save them: where the table starts, and how its cells are separated."""

import itertools
import re
from collections.abc import Iterator

from ..errors import MinibertError, warn
from .advice import flag
from .files import TOP, display_name, peek
from .grid import Misfit, find_header, is_empty, read_grid
from .rows import Row, Source, make_row
from .splitting import NO_SEPARATOR, Dialect, split, try_split

SEPARATORS = ",\t;|"
RARE_SEPARATORS = ("|||", "||", "::", "@", "~", "^", "#", ":")  # common in texts too, so only ever suggested


def read_delimited(source: Source, lines: Iterator[str], usual: str) -> Iterator[Row]:
    top, lines = peek(lines)
    if not top:
        return
    separators = [source.separator] if source.separator else list(dict.fromkeys(usual + SEPARATORS))
    if hint := re.fullmatch(r'"?sep=(.)"?\s*', top[0]):  # a line for Excel
        top[0], separators = "\n", [source.separator or hint[1]]
    dialects = [Dialect(separator, source.quote) for separator in separators]
    start, dialect = (_without_header if source.columns.names else _with_header)(source, top, dialects)
    width = len(source.columns.names or try_split([top[start]], dialect)[0])
    # Lines above the header need follow no rules, so each is one cell.
    above = ((number, [line.strip(SEPARATORS + " \n")]) for number, line in enumerate(top[:start], 1))
    below = split(source, itertools.islice(enumerate(lines, 1), start, None), dialect, start + 1, width)
    try:
        for line, cells, found in read_grid(source, itertools.chain(above, below)):
            yield make_row(source, line, cells, found)
    except Misfit as misfit:
        raise _with_better_dialect(misfit, source, top, start, dialect) from None


def _with_header(source: Source, top: list[str], dialects: list[Dialect]) -> tuple[int, Dialect]:
    """The index of the header's line, and the dialect that makes it one."""
    tables = {dialect: [try_split([line], dialect)[0] for line in top] for dialect in dialects}
    likeness = {dialect: source.columns.likeness(rows) for dialect, rows in tables.items()}
    is_even = {dialect: _even_width(top, dialect) > 1 for dialect in dialects}
    first = _first_filled(top)

    def rank(candidate: tuple[int, Dialect]) -> tuple:
        index, dialect = candidate  # with no header, the first row wins, so that the error lists its cells
        return likeness[dialect][index], index == first, len(tables[dialect][index]) > 1, is_even[dialect]

    index, dialect = max(itertools.product(range(len(top)), dialects), key=rank)
    is_split = source.separator or len(tables[dialect][index]) > 1
    return index, dialect if is_split else Dialect(NO_SEPARATOR, source.quote)


def _without_header(source: Source, top: list[str], dialects: list[Dialect]) -> tuple[int, Dialect]:
    """The index of the first row's line, and the dialect that gives the most rows a cell for each name."""
    name, width, first = display_name(source.path), len(source.columns.names), _first_filled(top)
    even = {dialect: _even_width(top, dialect) for dialect in dialects}
    if width == 1 and not source.separator:
        if len(top) > 1 and max(even.values()) > 1:
            cause = f"each line is read as one text, but they look like {max(even.values())} columns"
            warn(f"{name}: {cause}; if they are, name every one in --columns")
        return first, Dialect(NO_SEPARATOR, source.quote)

    def rank(dialect: Dialect) -> tuple:
        fitting = sum(len(cells) == width for cells in _filled_rows(top, dialect))
        is_tabbed = dialect.separator == "\t" and even[dialect] > 1  # texts are full of commas, but seldom of tabs
        return is_tabbed, even[dialect] == width, even[dialect] > 1, fitting

    best, *others = sorted(dialects, key=rank, reverse=True)
    if others and even[best] == width and rank(others[0]) == rank(best):
        other = flag("separator", others[0].separator)
        warn(f"{name} is split at {best.separator!r}, but another separator fits too: if it is that one, give {other}")
    return first, best


def _with_better_dialect(misfit: Misfit, source: Source, top: list[str], start: int, tried: Dialect) -> MinibertError:
    """The error, with the flags under which the file's first lines do make a table, if there are any."""
    columns, lines = source.columns, top[start:]

    def merit(dialect: Dialect) -> tuple[bool, bool, bool]:
        width = _even_width(lines, dialect)
        has_header = width > 1 and not columns.names and "text" in columns.roles(_filled_rows(lines, dialect)[0])
        return width > 1, has_header, 1 < width == len(columns.names)

    separators = [tried.separator, *SEPARATORS, *RARE_SEPARATORS]
    quotes = [tried.quote, "", "'", '"']
    best = max((Dialect(separator, quote) for separator in separators for quote in quotes), key=merit)
    if best == tried or not any(merit(best)) or len(columns.names) == 1:
        return misfit.kind(str(misfit))
    changes = [flag("separator", best.separator.replace("\t", "tab"))] if best.separator != tried.separator else []
    changes += [flag("quote", best.quote or "none")] if best.quote != tried.quote else []
    flags = " ".join(changes)
    try:
        find_header(source, list(enumerate(try_split(lines, best), start + 1)))
    except Misfit as further:
        also = f" {flags}" if "no header" in further.cause else ""  # so that the example is whole
        return further.kind(f"{further.where}: the file seems to need {flags}; even so, {further.cause}{also}")
    if not misfit.remedy:
        return MinibertError(f"{misfit.where}: the header is not split as it should be: give {flags}")
    remedy = misfit.remedy if flags in misfit.remedy else f"give {flags}, with which the first lines fit"
    return MinibertError(f"{misfit.where}: {misfit.cause}: {remedy}")


def _first_filled(lines: list[str]) -> int:
    return next((index for index, line in enumerate(lines) if line.strip()), 0)


def _filled_rows(lines: list[str], dialect: Dialect) -> list[list[str]]:
    return [cells for cells in try_split(lines, dialect) if not is_empty(cells)]


def _even_width(lines: list[str], dialect: Dialect) -> int:
    """The number of cells in each row, or 0 if it varies."""
    rows = _filled_rows(lines, dialect)
    if len(lines) == TOP and len(rows) > 1:
        rows.pop()  # it may go on in later lines
    widths = {len(cells) for cells in rows}
    return widths.pop() if len(widths) == 1 else 0
