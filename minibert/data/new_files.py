"""Files that appear whole or not at all."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..errors import MinibertError, argument


def check_new_file(path: Path, overwrite: bool) -> None:
    """Try an output before the work that is to fill it."""
    try:
        if path.is_dir():
            raise MinibertError(f"{path} is a folder: name a file")
        if path.is_file() and not overwrite:
            raise MinibertError(f"{path} exists: choose another name, or pass {argument('overwrite', True)}")
        if _is_stream(path):
            return
        target = Path(os.path.realpath(path))
        if not target.parent.is_dir():
            link = f"{path} is a link to {target}, and " if path.is_symlink() else ""
            raise MinibertError(f"{link}the folder {target.parent if link else path.parent} does not exist")
        _partial(target).unlink()
    except OSError as error:
        raise MinibertError(f"cannot write {path} ({error.strerror}): choose another place") from error


@contextmanager
def new_file(path: Path) -> Iterator[TextIO]:
    """A file that appears whole or not at all. A pipe or a device is written to directly."""
    if _is_stream(path):
        with _open(path) as file:
            yield file
        return
    target = Path(os.path.realpath(path))  # a link stays, and what it leads to is replaced
    partial = _partial(target)
    try:
        with _open(partial) as file:
            if target.exists():
                shutil.copymode(target, partial)  # before anything private is written
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


def _partial(target: Path) -> Path:
    """A new, empty file beside the target, since only a move within one disk is atomic."""
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    partial.touch(exist_ok=False)
    return partial


def _open(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")
