"""Tables that read well both in a terminal and as Markdown."""

from collections.abc import Sequence


def table(rows: Sequence[Sequence[str]], *, aligned: bool = True) -> str:
    cells = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) if aligned else 0 for column in zip(*cells, strict=True)]
    lines = [cells[0], ["-" * max(3, width) for width in widths], *cells[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
