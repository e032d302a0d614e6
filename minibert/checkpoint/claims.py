"""One writer to a folder at a time. Readers take no lock, so they neither wait nor make a writer wait."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from ..errors import MinibertError

LOCK_FILE = ".saving.lock"

# The thread that holds each folder. A forked child inherits this, so the key includes the id of the process.
_holders: dict[tuple[int, Path], threading.Thread] = {}


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """Refuse every other thread and process that claims `folder` or saves to it meanwhile. Yields its real path.

    The folder is made if need be, and then removed again if it is still empty at the end.
    """
    real = real_folder(folder)
    key = (os.getpid(), real)
    thread = threading.current_thread()
    if _holders.get(key) is thread:  # A run holds its folder throughout, and saves to it meanwhile.
        yield real
        return
    if _holders.setdefault(key, thread) is not thread:
        raise _in_use(folder)
    try:
        with _created(real, folder), _locked(real, folder):
            yield real
    finally:
        del _holders[key]


def real_folder(folder: Path) -> Path:
    """Where `folder` leads, past links and "..", whether or not it exists."""
    for path in (folder, *folder.parents):
        if os.path.islink(path) and not os.path.exists(path):
            raise MinibertError(
                f"{path} is a link to {os.readlink(path)}, which does not exist: make that, or choose another folder"
            )
    real = Path(os.path.realpath(folder))
    nearest = nearest_existing(real)
    if not nearest.is_dir():
        raise MinibertError(f"{nearest} is a file, so the model cannot be saved in {folder}: choose another folder")
    return real


def nearest_existing(path: Path) -> Path:
    """An absolute path itself, or the closest of its parents that exists."""
    return next(place for place in (path, *path.parents) if os.path.exists(place))


@contextmanager
def _created(real: Path, given: Path) -> Iterator[None]:
    """Make the folder and its parents, and afterwards remove those of them that are new and empty."""
    new_folders = [path for path in (real, *real.parents) if not os.path.exists(path)]
    try:
        try:
            real.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise MinibertError(f"{given} is not writable ({error.strerror}): choose another folder") from error
        yield
    finally:
        for path in new_folders:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _locked(real: Path, given: Path) -> Iterator[None]:
    """The system ends the lock with its process, so the file that a killed writer leaves blocks no one."""
    path = real / LOCK_FILE
    # Any account may take that file over. A soft lock is only a file, so it could outlive a writer on another machine.
    lock = filelock.FileLock(path, blocking=False, mode=0o666, fallback_to_soft=False)
    try:
        lock.acquire()
    except (filelock.Timeout, FileNotFoundError):  # The folder is not found if its last holder has just removed it.
        raise _in_use(given) from None
    except OSError:  # Some network file systems have no locks. A save there is still all or nothing.
        _remove(path)
    try:
        yield
    finally:
        if lock.is_locked:  # In a forked child it is not, and the file is the parent's.
            _remove(path)  # This comes first, because after the release the file may be the next writer's lock.
            lock.release()


def _remove(path: Path) -> None:
    with suppress(OSError):  # Windows refuses while the file is open, but there the release removes it.
        path.unlink()


def _in_use(folder: Path) -> MinibertError:
    return MinibertError(f"{folder} is in use by another run or save: wait for that to end, or choose another folder")
