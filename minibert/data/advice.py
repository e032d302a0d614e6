"""The flags that would read a table whose columns were not found, judged by its first rows."""

import shlex
from collections.abc import Sequence

from .columns import Columns
from .rows import mark


def flag(name: str, value: str) -> str:
    """As it is typed in a shell."""
    return f'--{name} "\'"' if value == "'" else f"--{name} {shlex.quote(value)}"


def label_columns(columns: Columns, header: Sequence[str], rows: Sequence[Sequence]) -> str:
    """For a table with no label column, but several that hold only zeros and ones."""
    if not columns.labelled or columns.label or "label" in columns.roles(header):
        return ""
    by_column = zip(header, *(cells for cells in rows if len(cells) >= len(header)), strict=False)
    names = [name for name, *cells in by_column if name.isprintable() and name.strip() and _are_marks(cells)]
    if len(names) < 2:
        return ""
    flags = " ".join(flag("label-column", name) for name in names[:30]) + (" and so on" if len(names) > 30 else "")
    return f"; if there is a column for each label, give {flags}"


def no_header(columns: Columns, rows: Sequence[Sequence]) -> str:
    return f"; if the file has no header, name its columns, as in {column_names(columns, rows)}"


def column_names(columns: Columns, rows: Sequence[Sequence]) -> str:
    """The text is likely to be the longest column, and the label the one that repeats itself most."""
    table = [[str(cell) for cell in column] for column in zip(*rows, strict=False)]
    if len(table) < 2 or len({len(cells) for cells in rows}) > 1:
        names = ["text", "label"] if columns.labelled else ["text"]
    else:
        names = [f"column{number}" for number in range(1, len(table) + 1)]
        *others, text = sorted(range(len(table)), key=lambda at: sum(map(len, table[at])))
        label = min(others, key=lambda at: ("" in table[at], len(set(table[at])) == 1, len(set(table[at])), -at))
        names[text], names[label] = "text", "label"
    return flag("columns", ",".join(names[:30]))


def _are_marks(cells: list) -> bool:
    return all(mark(cell) is not None for cell in cells) and any(cell not in ("", None) for cell in cells)
