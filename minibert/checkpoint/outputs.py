"""Whether a model may be saved in a folder, found out before the work that makes the model."""

import os
import tempfile
from pathlib import Path

from ..errors import MinibertError, argument, some
from .atomic import is_in_hub_cache, link_target
from .claims import real_folder
from .layout import WRITTEN, holds_model, model_files


def check_output(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or in which something of the user's would be lost."""
    real = real_folder(folder)
    if is_in_hub_cache(real):
        raise MinibertError(f"{folder} is in the hub's cache, which other programs read: choose another folder")
    _try_writing(next(path for path in (real, *real.parents) if os.path.exists(path)))
    if not os.path.exists(real):
        return
    found = [name for name in model_files(real) if os.path.lexists(real / name)]
    if folders := [name for name in found if (real / name).is_dir()]:
        raise MinibertError(f"{folder / folders[0]} is a folder, where a model has a file: choose another folder")
    for target in filter(None, (link_target(real / name) for name in WRITTEN)):
        _try_writing(target.parent)
    if found and not holds_model(real):
        raise MinibertError(
            f"{folder} is not empty and holds no model, and a model would replace its {some(found)}: "
            "choose another folder, or move what is yours"
        )
    if not overwrite and not all(map(_is_leftover, real.iterdir())):
        raise MinibertError(f"{folder} is not empty: choose another folder, or pass {argument('overwrite', True)}")


def _try_writing(folder: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=folder, prefix=".saving").close()
    except OSError as error:
        raise MinibertError(f"{folder} is not writable ({error.strerror}): choose another folder") from error


def _is_leftover(path: Path) -> bool:
    """What a first save leaves if it fails."""
    return path.name.startswith(".saving") or (
        path.name == "resume" and path.is_dir() and all(map(_is_leftover, path.iterdir()))
    )
