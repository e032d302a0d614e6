"""Files that appear whole or not at all: each is written beside its place, and then moved there."""

import io
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from ..errors import MinibertError, argument


def check_new_file(path: Path, overwrite: bool) -> None:
    """Refuse a path that cannot be written, before the work that is to fill it."""
    try:
        if path.is_dir():
            raise MinibertError(f"{path} is a folder: name a file")
        if path.is_file() and not overwrite:
            raise MinibertError(f"{path} exists: choose another name, or pass {argument('overwrite', True)}")
        if _is_stream(path):
            return
        target = Path(os.path.realpath(path))
        if not target.parent.is_dir():
            if path.is_symlink():
                raise MinibertError(f"{path} is a link to {target}, and the folder {target.parent} does not exist")
            raise MinibertError(f"the folder {path.parent} does not exist")
        _create_partial(target).unlink()
    except OSError as error:
        raise MinibertError(f"cannot write {path} ({error.strerror}): choose another place") from error


@contextmanager
def new_binary_file(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` if the block ends without an error. A pipe or a device is written to directly."""
    if _is_stream(path):
        with path.open("wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))  # A link stays, and the file that it leads to is replaced.
    partial = _create_partial(target)
    try:
        with partial.open("wb") as file:
            if target.exists():
                shutil.copymode(target, partial)  # This comes first, since what is written may be private.
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path) -> Iterator[TextIO]:
    """A `new_binary_file` that takes text, and writes it as UTF-8."""
    with (
        new_binary_file(path) as binary,
        io.TextIOWrapper(binary, encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def _is_stream(path: Path) -> bool:
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


def _create_partial(target: Path) -> Path:
    """A new, empty file beside the target, since only a move within one disk is atomic."""
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    partial.touch(exist_ok=False)
    return partial
