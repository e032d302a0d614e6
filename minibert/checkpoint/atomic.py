"""Replace several files of a folder as one step, whatever happens meanwhile, and leave its other files alone.

New files are written into `.saving`. Renaming that to `.saved` is the moment at which they count; they are then
moved into place one by one. A reader looks in `.saved` first, so it sees all the old files or all the new ones.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from ..errors import MinibertError, first_line


def current(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / ".saved" / name, folder / name) if path.is_file()), None)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yields a folder in which to write the new files."""
    saving = folder / ".saving"
    try:
        finish_moving(folder)
        shutil.rmtree(saving, ignore_errors=True)
        saving.mkdir(parents=True)
        yield saving
        for path in saving.iterdir():
            path.chmod(saving.stat().st_mode & 0o666)  # safetensors makes its files private
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        saving.rename(folder / ".saved")
        finish_moving(folder)
    except (OSError, SafetensorError) as error:
        raise MinibertError(
            f"could not save to {folder} ({first_line(error)}); what was saved there before is unharmed"
        ) from error
    finally:
        shutil.rmtree(saving, ignore_errors=True)


def finish_moving(folder: Path) -> None:
    saved = folder / ".saved"
    if saved.is_dir():
        for path in sorted(saved.iterdir()):
            path.replace(folder / path.name)
        saved.rmdir()
