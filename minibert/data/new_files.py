"""Files that appear whole or not at all: each is written beside its place, and then moved there."""

import glob
import io
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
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
        partial = _partial_path(target)
        partial.touch(exist_ok=False)
        partial.unlink(missing_ok=True)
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
    _remove_abandoned(target)
    partial = _partial_path(target)
    try:
        with ExitStack() as held:
            with partial.open("xb") as file:
                with suppress(OSError):  # Some network file systems have no locks.
                    held.enter_context(_locked(partial))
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


def _partial_path(target: Path) -> Path:
    """A new name beside the target, since only a move within one disk is atomic."""
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")


def _remove_abandoned(target: Path) -> None:
    """Remove what killed writers of this target have left. A living writer holds a lock on its file."""
    for partial in target.parent.glob(f".{glob.escape(target.name[:40])}.{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError), _locked(partial):
            partial.unlink()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Raises OSError if another holds the lock. The system ends a lock with its process."""
    if sys.platform == "win32":  # There, a file that is open cannot be removed in any case.
        yield
        return
    import fcntl

    with path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
