"""Whether a model may be saved in a folder, found out before the work that makes the model."""

import json
import os
import tempfile
from pathlib import Path

from ..errors import MinibertError, argument, some
from .atomic import SAVING, current_file, is_followed_link, is_in_hub_cache
from .claims import LOCK_FILE, nearest_existing, real_folder
from .hub import WEIGHT_FILES, WRITTEN_FILES, model_files


def check_output(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or in which something of the user's would be lost."""
    real = real_folder(folder)
    if is_in_hub_cache(real):
        raise MinibertError(f"{folder} is in the hub's cache, which other programs read: choose another folder")
    _try_writing(nearest_existing(real))
    if not os.path.exists(real):
        return

    replaced = [name for name in model_files(real) if os.path.lexists(real / name)]
    for name in replaced:
        path = real / name
        if path.is_dir():
            raise MinibertError(f"{folder / name} is a folder, where a model has a file: choose another folder")
        if name in WRITTEN_FILES and is_followed_link(path):
            _try_writing(Path(os.path.realpath(path)).parent)
    if replaced and not holds_model(real):
        raise MinibertError(
            f"{folder} is not empty and holds no model, and a model would replace its {some(replaced)}: "
            "choose another folder, or move what is yours"
        )
    if not overwrite and not _counts_as_empty(real):
        raise MinibertError(f"{folder} is not empty: choose another folder, or pass {argument('overwrite', True)}")


def holds_model(folder: Path) -> bool:
    """Whether the folder's files are a model's, even a damaged one's, and not the user's files of the same names."""
    has_weights = any(current_file(folder, name) for name in WEIGHT_FILES)
    config_path = current_file(folder, "config.json") or folder / "config.json"
    try:
        config = json.loads(config_path.read_bytes())
    except (OSError, ValueError):
        return has_weights and current_file(folder, "tokenizer_config.json") is not None
    if not isinstance(config, dict):
        return False
    if has_weights:
        return "model_type" in config or "hidden_size" in config
    return "model_type" in config and "minibert" in config


def _try_writing(folder: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=folder, prefix=SAVING).close()
    except OSError as error:
        raise MinibertError(f"{folder} is not writable ({error.strerror}): choose another folder") from error


def _counts_as_empty(folder: Path) -> bool:
    """Whether it holds only a lock, and what a run leaves if its first save fails."""
    for path in folder.iterdir():
        if path.name == LOCK_FILE or path.name.startswith(SAVING):
            continue
        if path.name != "resume" or not path.is_dir() or not _counts_as_empty(path):
            return False
    return True
