"""Figures and tables as text. A table reads well both in a terminal and as Markdown, and can be written as CSV."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

Rows = list[list[str]]  # The first is the header.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SIGNED_FIGURES = re.compile(r"([+-]\d+\.\d+( to |, )?)+")


def percent(*shares: float | None) -> str:
    return " / ".join(f"{100 * share:.2f}" for share in shares if share is not None)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def one_line(text: str) -> str:
    """The text without control characters, which a terminal would obey. It may hold the name of a user's file."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def escaped(text: str) -> str:
    """The text, with nothing that Markdown would take for the end of a cell, a tag or a link."""
    return one_line(text).replace("|", r"\|").replace("<", r"\<").replace("](", r"]\(")


def table(rows: Sequence[Sequence[str]], *, aligned: bool = True) -> str:
    header, *body = [[escaped(cell) for cell in row] for row in rows]
    widths = [0] * len(header)
    if aligned:
        widths = [max(3, *map(len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * max(3, width) for width in widths]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in (header, rule, *body))


def without_empty_columns(rows: Rows) -> Rows:
    """The header alone does not keep a column."""
    header, *body = rows
    kept = [column for column in range(len(header)) if any(row[column] for row in body)]
    return [[row[column] for column in kept] for row in rows]


def write_table(stem: Path, title: str, rows: Rows, *paragraphs: str) -> str:
    """Writes the Markdown and CSV files, and returns the Markdown. The paragraphs follow the table."""
    text = "\n\n".join([f"# {escaped(title)}", table(rows), *paragraphs]) + "\n"
    stem.with_suffix(".md").write_text(text, encoding="utf-8")
    write_csv(stem.with_suffix(".csv"), rows)
    return text


def write_csv(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_never_a_formula, row) for row in rows)


def _never_a_formula(cell: str) -> str:
    """A spreadsheet must not run the name of a user's file or model."""
    if cell.startswith(FORMULA_STARTS) and not SIGNED_FIGURES.fullmatch(cell):
        return f"'{cell}"
    return cell
