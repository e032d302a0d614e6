"""The lines of a text file, a gzipped one, or standard input; and errors that point at a line."""

import gzip
import io
import itertools
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO, TypeVar

from ..errors import MinibertError, first_line

MAX_ROW_CHARACTERS = 5_000_000
TOP = 30  # A file's layout is told from this many of its first lines.
NOT_TEXT = re.compile("[\x00\udc80-\udcff]")  # NUL, or what "surrogateescape" makes of a byte that it cannot decode

Item = TypeVar("Item")


class FlagError(MinibertError):
    """A problem with a file whose remedy names a command's flag, such as --encoding."""


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def place(path: str, line: int, unit: str = "line") -> str:
    """Such as "reviews.csv, line 3"."""
    return f"{display_name(path)}, {unit} {line}"


def placed(error: MinibertError, where: str, advice: str = "") -> MinibertError:
    """An error of the same class, which begins by saying where it arose."""
    return type(error)(f"{where}: {error}{advice}")


def too_long(where: str) -> MinibertError:
    return MinibertError(f"{where}: the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters")


def wrong_encoding(encoding: str) -> str:
    """The message for bytes that do not decode. It suggests no encoding, since a wrong one often decodes too."""
    return f"this is not {encoding} text: save the file as UTF-8, or name the encoding that it has with --encoding"


def check_encoding(name: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise MinibertError(f"{name!r} is not an encoding: try utf-8, cp1252 or utf-16") from None


def suffix_of(path: str) -> str:
    """Such as "csv", also for data.CSV.gz."""
    uncompressed = path.lower().removesuffix(".gz")
    return Path(uncompressed).suffix.removeprefix(".")


def read_lines(path: str, encoding: str, *, limit: int = MAX_ROW_CHARACTERS) -> Iterator[str]:
    """Lines ending in "\\n", whatever ends they have in the file. One that is over the limit is never held whole."""
    longest = limit + len("\n")
    number = 0
    try:
        with _open(path) as stream:
            file = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
            while line := file.readline(longest + 1):
                number += 1
                if len(line) > longest:
                    raise too_long(place(path, number))
                is_plain = line.isascii() and "\0" not in line  # This is far quicker than the search.
                if not is_plain and (found := NOT_TEXT.search(line)):
                    cause = wrong_encoding(encoding)
                    if found[0] == "\0":
                        cause = f"there is a NUL character: remove it, or else {cause}"
                    raise FlagError(f"{place(path, number)}: {cause}")
                yield line.removeprefix("\ufeff")  # Files that have been joined keep each one's byte-order mark.
    except UnicodeError as error:
        raise FlagError(f"{place(path, number + 1)}: {wrong_encoding(encoding)}") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise MinibertError(f"cannot read {path}: {cause}") from error


def _open(path: str) -> AbstractContextManager[BinaryIO | gzip.GzipFile]:
    if path == "-":
        return nullcontext(sys.stdin.buffer)
    if path.lower().endswith(".gz"):
        return gzip.open(path, "rb")
    return open(path, "rb")


def peek(items: Iterator[Item], count: int = TOP) -> tuple[list[Item], Iterator[Item]]:
    """The first items, and all the items from the start again. Standard input can be read only once."""
    top = list(itertools.islice(items, count))
    return top, itertools.chain(top, items)
