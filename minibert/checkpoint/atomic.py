"""Replace several files of a folder as one step, whatever happens meanwhile, and leave its other files alone.

New files are written into a folder in `.saving`. Renaming that to `.saved` is the moment at which they count; they are
then moved into place one by one. A reader looks in `.saved` first, so it finds all the old files or all the new ones.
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

from ..errors import MinibertError, first_line
from .claims import claimed

REMOVED = ".removed"  # in `.saved`, an empty file with this suffix stands for a file that is to go


def current(folder: Path, name: str) -> Path | None:
    return next(filter(os.path.isfile, _places(folder, name)), None)


def open_together(folder: Path, names: list[str]) -> dict[str, BinaryIO]:
    """Those of these files that exist, all from one save. An open file keeps its content when it is replaced.

    Every save must replace the first of them: if that is still in place after all are open, no save came between.
    """
    while True:
        with ExitStack() as opened:
            files = {name: opened.enter_context(file) for name in names if (file := _open(folder, name))}
            first, again = files.get(names[0]), _open(folder, names[0])
            if again:
                with again:
                    if not first or not os.path.sameopenfile(first.fileno(), again.fileno()):
                        continue
            opened.pop_all()
            return files


def _places(folder: Path, name: str) -> list[Path]:
    saved = folder / ".saved"
    return [] if os.path.exists(saved / (name + REMOVED)) else [saved / name, folder / name]


def _open(folder: Path, name: str) -> BinaryIO | None:
    for path in _places(folder, name):
        with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return path.open("rb")
    return None


@contextmanager
def replacing(folder: Path, *, remove: Iterable[str] = ()) -> Iterator[Path]:
    """Yields a folder in which to write the new files. The files named in `remove` go in the same step."""
    with claimed(folder) as real:
        # A name of its own, so that two saves cannot mix even on a file system without locks.
        staging = real / ".saving" / uuid.uuid4().hex
        outcome = "what was saved there before is unharmed"
        try:
            finish_moving(real)
            _discard(staging.parent)
            staging.mkdir(parents=True)
            yield staging
            for path in staging.iterdir():
                _flush(path)
                old = real / path.name
                is_kept = old.is_file() and not is_in_hub_cache(old)
                # A new file takes the usual mode, where safetensors would make it private.
                path.chmod(old.stat().st_mode & 0o777 if is_kept else staging.stat().st_mode & 0o666)
            for name in remove:
                (staging / (name + REMOVED)).touch()
            staging.rename(real / ".saved")
            outcome = "the new files are whole in .saved there, where minibert reads them"
            finish_moving(real)
        except (OSError, SafetensorError) as error:
            raise MinibertError(f"could not save to {folder} ({first_line(error)}); {outcome}") from error
        finally:
            _discard(staging.parent)


def finish_moving(folder: Path) -> None:
    saved = folder / ".saved"
    if saved.is_dir():
        for path in sorted(saved.iterdir()):
            place = folder / path.name.removesuffix(REMOVED)
            if path.suffix == REMOVED:
                place.unlink(missing_ok=True)
                path.unlink()
            elif target := link_target(place):
                copy = target.with_name(f".saving-{target.name}")  # beside it, as it may be on another disk
                shutil.copy(path, copy)
                _flush(copy)
                copy.replace(target)
                path.unlink()
            else:
                path.replace(place)
        saved.rmdir()


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Remove these files and any unfinished save, and then the folder itself if nothing else is in it."""
    if not folder.is_dir():
        return
    for staging in (".saving", ".saved"):
        shutil.rmtree(folder / staging, ignore_errors=True)
    for name in names:
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def link_target(path: Path) -> Path | None:
    """The file to replace in place of the link `path`. A link into the hub's cache is itself replaced."""
    return Path(os.path.realpath(path)) if path.is_symlink() and not is_in_hub_cache(path) else None


def is_in_hub_cache(path: Path) -> bool:
    """In the cache in use, or in one that is laid out like it."""
    real = Path(os.path.realpath(path))
    return real.is_relative_to(os.path.realpath(constants.HF_HUB_CACHE)) or any(
        parent.name in ("blobs", "snapshots") and any(parent.parent.parent.glob("models--*/snapshots"))
        for parent in real.parents
    )


def _flush(path: Path) -> None:
    with path.open("rb+" if os.access(path, os.W_OK) else "rb") as file:  # Windows flushes only what it may write
        os.fsync(file.fileno())


def _discard(saving: Path) -> None:
    with suppress(OSError):
        for path in list(saving.iterdir()):
            if path.is_dir():  # renamed first, so that a save that is still alive fails, and does not deliver a part
                shutil.rmtree(path.rename(saving / uuid.uuid4().hex))
            else:
                path.unlink()
        saving.rmdir()
