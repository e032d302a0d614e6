"""The lines of a text file, a gzipped one, or standard input."""

import gzip
import io
import itertools
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

from ..errors import MinibertError, first_line

MAX_ROW_CHARACTERS = 5_000_000
TOP = 30  # lines, from which a file's layout is told
NOT_TEXT = re.compile("[\x00\udc80-\udcff]")  # NUL, or what "surrogateescape" makes of a byte that it cannot decode

Item = TypeVar("Item")


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def suffix_of(path: str) -> str:
    """Such as "csv", also for data.CSV.gz."""
    return Path(path.lower().removesuffix(".gz")).suffix[1:]


def problem(path: str, line: int, cause: str, unit: str = "line") -> MinibertError:
    return MinibertError(f"{display_name(path)}, {unit} {line}: {cause}")


def too_long(path: str, line: int, unit: str = "line") -> MinibertError:
    return problem(path, line, f"the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters", unit)


def check_encoding(name: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise MinibertError(f"{name!r} is not an encoding: try utf-8, cp1252 or utf-16") from None


def wrong_encoding(encoding: str) -> str:
    """It suggests none, since a wrong one often reads without an error, as garbled text."""
    return f"this is not {encoding} text: save the file as UTF-8, or name the encoding that it has with --encoding"


def read_lines(path: str, encoding: str, *, limit: int = MAX_ROW_CHARACTERS) -> Iterator[str]:
    """Lines ending in "\\n", whatever ends they have in the file."""
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    number = 0
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else opener(path, "rb") as stream:
            file = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
            while line := file.readline(limit + 2):
                number += 1
                if len(line) > limit + 1:
                    raise too_long(path, number)
                if found := NOT_TEXT.search(line):
                    sign = "there is a NUL character: remove it, or else " if found[0] == "\0" else ""
                    raise problem(path, number, sign + wrong_encoding(encoding))
                yield line.removeprefix("\ufeff")  # files that have been joined keep each one's byte-order mark
    except UnicodeError as error:
        raise problem(path, number + 1, wrong_encoding(encoding)) from error
    except (OSError, EOFError, zlib.error) as error:
        raise MinibertError(f"cannot read {path}: {getattr(error, 'strerror', None) or first_line(error)}") from error


def peek(items: Iterator[Item], count: int = TOP) -> tuple[list[Item], Iterator[Item]]:
    """The first items, and all of them again. Standard input can be read only once."""
    top = list(itertools.islice(items, count))
    return top, itertools.chain(top, items)
