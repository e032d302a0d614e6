"""Files with a row on each line and no columns: plain texts, fastText's format and hedwig's."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import MinibertError, warn
from .files import display_name, problem, read_lines
from .rows import Row, Source

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
HEDWIG_ROW = re.compile(r"([01]{2,})\t(.*)\n?")


def starts_like_a_table(source: Source, line: str) -> bool:
    cells = [cell.strip('"\n') for cell in re.split("[,;|\t]", line)]
    return len(cells) > 1 and "text" in source.columns.roles(cells)


def read_plain(source: Source, lines: Iterator[str]) -> Iterator[Row]:
    name = display_name(source.path)
    if source.columns.labelled or source.columns.pair:
        raise MinibertError(f"{name} is read as one text per line: if it is a table, give its --format")
    # A blank line is a row too, so that line N of the output answers line N of the input.
    for number, line in enumerate(lines, 1):
        if number == 1 and starts_like_a_table(source, line):
            warn(f"{name} is read as one text per line, but starts like a table: give --format csv or tsv")
        yield Row(number, line.removesuffix("\n"))


def is_fasttext(source: Source, top: list[str]) -> bool:
    filled = [line for line in top if line.strip()]
    labelled = [line for line in filled if FASTTEXT_LABEL.search(line)]
    if not labelled or filled[0] != labelled[0] and starts_like_a_table(source, filled[0]):
        return False
    return 2 * len(labelled) >= len(filled)


def read_fasttext(source: Source, lines: Iterator[str]) -> Iterator[Row]:
    """Each word that begins with __label__ is a label, and the others are the text."""
    for number, line in enumerate(lines, 1):
        # In prediction a blank line is a row, so that line N of the output answers line N of the input.
        if line.strip() or not source.columns.labelled:
            labels = list(dict.fromkeys(FASTTEXT_LABEL.findall(line)))
            yield Row(number, FASTTEXT_LABEL.sub("", line).strip(), labels)


def is_hedwig(top: list[str]) -> bool:
    """Fewer digits could well be a number in a table."""
    return bool(top and re.fullmatch(r"[01]{4,}\t[^\t]*", top[0]))


def read_hedwig(source: Source, lines: Iterator[str]) -> Iterator[Row]:
    """DocBERT's toolkit: a 0 or 1 for each class, a tab, the text."""
    names: list[str] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if not (row := HEDWIG_ROW.fullmatch(line)):
            raise problem(source.path, number, "expected a 0 or 1 for each class, a tab, and the text")
        names = names or _hedwig_names(source, len(row[1]))
        if len(row[1]) != len(names):
            raise problem(source.path, number, f"{len(row[1])} classes, where the rows before have {len(names)}")
        yield Row(number, row[2], [name for name, digit in zip(names, row[1], strict=True) if digit == "1"])


def _hedwig_names(source: Source, count: int) -> list[str]:
    """The names in label_columns.txt beside the file, or else the columns' numbers."""
    listing = Path(source.path).with_name("label_columns.txt")
    if not listing.is_file():
        return [str(column) for column in range(count)]
    names = [line.strip() for line in read_lines(str(listing), source.encoding) if line.strip()]
    if len(names) != count:
        raise MinibertError(f"{source.path} has {count} classes, but {listing} names {len(names)}")
    return names
