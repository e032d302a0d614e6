"""One writer to a folder at a time. Readers take no lock, so they neither wait nor make a writer wait."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import MinibertError

_holders: dict[Path, threading.Thread] = {}  # keeps this process's threads apart even where there are no file locks
_locks: set[int] = set()


def real_folder(folder: Path) -> Path:
    """Where `folder` leads, past links and "..", whether or not it exists."""
    for path in (folder, *folder.parents):
        if os.path.islink(path) and not os.path.exists(path):
            raise MinibertError(
                f"{path} is a link to {os.readlink(path)}, which does not exist: make that, or choose another folder"
            )
    real = Path(os.path.realpath(folder))
    nearest = next(path for path in (real, *real.parents) if os.path.exists(path))
    if not nearest.is_dir():
        raise MinibertError(f"{nearest} is a file, so the model cannot be saved in {folder}: choose another folder")
    return real


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """Refuse every other thread and process that claims `folder` or saves to it meanwhile. Yields its real path.

    The folder is made if need be, and then removed again if it is still empty at the end.
    """
    real, thread = real_folder(folder), threading.current_thread()
    if _holders.get(real) is thread:
        yield real
        return
    with ExitStack() as held:
        try:
            if _holders.setdefault(real, thread) is not thread:
                raise BlockingIOError
            held.callback(_holders.pop, real, None)
            new = [path for path in (real, *real.parents) if not os.path.exists(path)]
            try:
                real.mkdir(parents=True, exist_ok=True)
            except OSError:
                _remove_if_empty(new)
                raise
            held.enter_context(_locked(real))
        except (BlockingIOError, FileNotFoundError):  # the second, if its last holder has just removed it
            raise MinibertError(
                f"{folder} is in use by another run or save: wait for that to end, or choose another folder"
            ) from None
        except OSError as error:
            raise MinibertError(f"{folder} is not writable ({error.strerror}): choose another folder") from error
        held.callback(_remove_if_empty, new)
        yield real


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock is on the folder itself, so it needs no file, and it ends with its process."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    lock = os.open(folder, os.O_RDONLY)
    _locks.add(lock)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            pass  # some network file systems have no locks
        if not os.path.samestat(os.fstat(lock), folder.stat()):  # removed and made again, by two others
            raise BlockingIOError
        yield
    finally:
        if lock in _locks:
            _locks.remove(lock)
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_UN)  # a child that is just starting may still have it open
            os.close(lock)


def _drop_claims() -> None:
    """A forked child is another process, and must not keep a lock alive after its parent is killed."""
    _holders.clear()
    while _locks:
        os.close(_locks.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_drop_claims)
