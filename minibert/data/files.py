"""The lines of a text file, a gzipped one, or standard input."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from ..errors import MinibertError, first_line

MAX_ROW_CHARACTERS = 5_000_000
NOT_TEXT = re.compile("[\x00\udc80-\udcff]")  # NUL, or what "surrogateescape" makes of a byte that it cannot decode


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def problem(path: str, line: int, cause: str) -> MinibertError:
    return MinibertError(f"{display_name(path)}, line {line}: {cause}")


def too_long(path: str, line: int) -> MinibertError:
    return problem(path, line, f"the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters")


def read_lines(path: str, encoding: str, *, limit: int = MAX_ROW_CHARACTERS) -> Iterator[str]:
    """Lines ending in "\\n", whatever ends they have in the file."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise MinibertError(f"{encoding!r} is not an encoding: try utf-8, cp1252 or utf-16") from None
    wrong_encoding = f"this is not {encoding} text: name the file's encoding with --encoding, such as cp1252 or utf-16"
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    number = 0
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else opener(path, "rb") as stream:
            file = io.TextIOWrapper(stream, codec, errors="surrogateescape")
            while line := file.readline(limit + 2):
                number += 1
                if len(line) > limit + 1:
                    raise too_long(path, number)
                if found := NOT_TEXT.search(line):
                    raise problem(path, number, "there is a NUL character, so " * (found[0] == "\0") + wrong_encoding)
                yield line
    except UnicodeError as error:
        raise problem(path, number + 1, wrong_encoding) from error
    except (OSError, EOFError, zlib.error) as error:
        raise MinibertError(f"cannot read {path}: {getattr(error, 'strerror', None) or first_line(error)}") from error
