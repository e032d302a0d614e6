"""Replace several files of a folder as one step, whatever happens meanwhile, and leave its other files alone.

1. The new files are written into a staging folder inside `.saving`.
2. The staging folder is renamed to `.saved`. From this moment the new files count.
3. They are moved into place, one by one. If the writer is killed here, the next one finishes the move.

A reader looks in `.saved` first, so it finds either all the old files or all the new ones.
"""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from huggingface_hub import constants
from safetensors import SafetensorError

from ..data.new_files import new_binary_file
from ..errors import MinibertError, first_line
from .claims import claimed

SAVING = ".saving"
SAVED = ".saved"
REMOVED = ".removed"  # In `.saved`, an empty file with this suffix stands for a file that is to go.


def current_file(folder: Path, name: str) -> Path | None:
    """Where a file of the last save is now, or None if that save has no such file."""
    for path in _places(folder, name):
        if os.path.isfile(path):
            return path
    return None


def open_together(folder: Path, names: list[str]) -> dict[str, BinaryIO]:
    """Those of these files that exist, all from one save.

    Every save must replace the first of them. If that is still in place once all are open, no save came between.
    """
    while True:
        with ExitStack() as closer:
            files = {}
            for name in names:
                if file := _open(folder, name):
                    files[name] = closer.enter_context(file)
            if not _was_replaced(folder, names[0], files.get(names[0])):
                closer.pop_all()
                return files


def _was_replaced(folder: Path, name: str, before: BinaryIO | None) -> bool:
    now = _open(folder, name)
    if now is None:
        return False
    with now:
        return before is None or not os.path.sameopenfile(before.fileno(), now.fileno())


def _open(folder: Path, name: str) -> BinaryIO | None:
    """Each place is tried and not looked at first, since the file may move in between."""
    for path in _places(folder, name):
        with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return path.open("rb")
    return None


def _places(folder: Path, name: str) -> list[Path]:
    if os.path.exists(folder / SAVED / f"{name}{REMOVED}"):
        return []
    return [folder / SAVED / name, folder / name]


@contextmanager
def replacing(folder: Path, *, remove: Iterable[str] = ()) -> Iterator[Path]:
    """Yields a folder in which to write the new files. The files named in `remove` go in the same step."""
    with claimed(folder) as real:
        # Its name is unique, so that two saves cannot mix even on a file system without locks.
        staging = real / SAVING / uuid.uuid4().hex
        outcome = "what was saved there before is unharmed"
        try:
            finish_moving(real)
            _discard_staging(real)
            staging.mkdir(parents=True)
            yield staging
            for path in staging.iterdir():
                _flush(path)
                path.chmod(_mode_for(real / path.name, staging))
            for name in remove:
                (staging / f"{name}{REMOVED}").touch()
            staging.rename(real / SAVED)
            outcome = f"the new files are whole in {SAVED} there, where minibert reads them"
            finish_moving(real)
        except (OSError, SafetensorError) as error:
            raise MinibertError(f"could not save to {folder} ({first_line(error)}); {outcome}") from error
        finally:
            _discard_staging(real)


def finish_moving(folder: Path) -> None:
    """Move the files in `.saved` into place."""
    saved = folder / SAVED
    if not saved.is_dir():
        return
    for path in sorted(saved.iterdir()):
        destination = folder / path.name.removesuffix(REMOVED)
        if path.suffix == REMOVED:
            destination.unlink(missing_ok=True)
            path.unlink()
        elif is_followed_link(destination):
            _copy_through_link(path, destination)
            path.unlink()
        else:
            path.replace(destination)
    saved.rmdir()


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Remove these files and any unfinished save, and then the folder itself if nothing else is in it."""
    if not folder.is_dir():
        return
    with claimed(folder):  # This also clears away the lock file of a writer that was killed.
        for staging in (SAVING, SAVED):
            shutil.rmtree(folder / staging, ignore_errors=True)
        for name in names:
            (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def is_followed_link(path: Path) -> bool:
    """Whether a save replaces the file that `path` leads to. A link into the hub's cache is itself replaced."""
    return path.is_symlink() and not is_in_hub_cache(path)


def is_in_hub_cache(path: Path) -> bool:
    """Whether it is in the cache in use, or in one that is laid out like it."""
    real = Path(os.path.realpath(path))
    if real.is_relative_to(os.path.realpath(constants.HF_HUB_CACHE)):
        return True
    caches = [parent.parent.parent for parent in real.parents if parent.name in ("blobs", "snapshots")]
    return any(any(cache.glob("models--*/snapshots")) for cache in caches)


def _copy_through_link(path: Path, link: Path) -> None:
    """The link may lead to another disk, to which a file cannot be moved in one step."""
    with path.open("rb") as source, new_binary_file(link) as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        os.fsync(copy.fileno())


def _mode_for(destination: Path, staging: Path) -> int:
    """A replaced file keeps its mode. A new one gets the usual mode, where safetensors would make it private."""
    if destination.is_file() and not is_in_hub_cache(destination):
        return destination.stat().st_mode & 0o777
    return staging.stat().st_mode & 0o666  # The folder has just been made, so its mode shows the umask.


def _flush(path: Path) -> None:
    mode = "rb+" if os.access(path, os.W_OK) else "rb"  # Windows flushes only a file that is open for writing.
    with path.open(mode) as file:
        os.fsync(file.fileno())


def _discard_staging(folder: Path) -> None:
    saving = folder / SAVING
    with suppress(OSError):
        for path in list(saving.iterdir()):
            if path.is_dir():
                # It is renamed first, so that a save that is still alive fails, and does not deliver a part.
                shutil.rmtree(path.rename(saving / uuid.uuid4().hex))
            else:
                path.unlink()
        saving.rmdir()
