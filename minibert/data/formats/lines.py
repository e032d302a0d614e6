"""Files with a row on each line and no columns: plain texts, fastText's format and hedwig's."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import MinibertError, warn
from ..files import FlagError, read_lines
from ..rows import Row, Source

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
HEDWIG_ROW = re.compile(r"([01]{2,})\t(.*)\n?")


def read_plain(source: Source, lines: Iterator[str]) -> Iterator[Row]:
    """Each line is a text, a blank one too, so that line N of the output answers line N of the input."""
    if source.columns.labelled or source.columns.pair:
        raise FlagError(f"{source.name} is read as one text per line: if it is a table, give its --format")
    for number, line in enumerate(lines, 1):
        if number == 1 and _looks_like_a_header(source, line):
            warn(f"{source.name} is read as one text per line, but starts like a table: give --format csv or tsv")
        yield Row(number, line.removesuffix("\n"))


def _looks_like_a_header(source: Source, line: str) -> bool:
    cells = [cell.strip('"\n') for cell in re.split("[,;|\t]", line)]
    return len(cells) > 1 and "text" in source.columns.roles(cells)


def is_fasttext(source: Source, top: list[str]) -> bool:
    """Whether at least half of the first lines have a __label__, and no header stands above them."""
    filled = [line for line in top if line.strip()]
    labelled = [line for line in filled if FASTTEXT_LABEL.search(line)]
    if not labelled:
        return False
    has_header = filled[0] != labelled[0] and _looks_like_a_header(source, filled[0])
    return not has_header and 2 * len(labelled) >= len(filled)


def read_fasttext(source: Source, lines: Iterator[str]) -> Iterator[Row]:
    """Each word that begins with __label__ is a label, and the others are the text."""
    for number, line in enumerate(lines, 1):
        # In prediction a blank line is a row, so that line N of the output answers line N of the input.
        if line.strip() or not source.columns.labelled:
            text = FASTTEXT_LABEL.sub("", line).strip()
            labels = list(dict.fromkeys(FASTTEXT_LABEL.findall(line)))
            yield Row(number, text, labels, format="fastText's lines")


def is_hedwig(top: list[str]) -> bool:
    """Whether the first line is four or more binary digits, a tab and a text. Fewer could be a number in a table."""
    return bool(top and re.fullmatch(r"[01]{4,}\t[^\t]*", top[0]))


def read_hedwig(source: Source, lines: Iterator[str]) -> Iterator[Row]:
    """The format of DocBERT's toolkit: a 0 or 1 for each class, a tab, and the text."""
    names: list[str] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        found = HEDWIG_ROW.fullmatch(line)
        if not found:
            raise MinibertError(f"{source.at(number)}: expected a 0 or 1 for each class, a tab, and the text")
        digits, text = found.groups()
        if not names:
            names = _hedwig_names(source, len(digits))
        if len(digits) != len(names):
            raise MinibertError(f"{source.at(number)}: {len(digits)} classes, where the rows before have {len(names)}")
        labels = [name for name, digit in zip(names, digits, strict=True) if digit == "1"]
        yield Row(number, text, labels, format="hedwig's lines")


def _hedwig_names(source: Source, count: int) -> list[str]:
    """The names in label_columns.txt beside the file, or else the classes' numbers."""
    listing = Path(source.path).with_name("label_columns.txt")
    if not listing.is_file():
        return [str(number) for number in range(count)]
    names = [line.strip() for line in read_lines(str(listing), source.encoding) if line.strip()]
    if len(names) != count:
        raise MinibertError(f"{source.path} has {count} classes, but {listing} names {len(names)}")
    return names
