"""Tables that read well both in a terminal and as Markdown."""

import re
from collections.abc import Sequence


def one_line(text: str) -> str:
    """A user's file name, with nothing in it that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def escaped(text: str) -> str:
    return re.sub(r"([|<]|(?<=\])\()", r"\\\1", one_line(text))


def table(rows: Sequence[Sequence[str]], *, aligned: bool = True) -> str:
    cells = [[escaped(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) if aligned else 0 for column in zip(*cells, strict=True)]
    lines = [cells[0], ["-" * max(3, width) for width in widths], *cells[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
