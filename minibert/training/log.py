"""Each update's loss and rate, as JSON Lines that can be read while the run goes on."""

import json
from pathlib import Path
from typing import Any

from ..data.new_files import check_new_file
from ..errors import MinibertError

FIRST_WORDS = b'{"update": 1,'


def check_log(path: Path, out: Path | None, may_replace: bool) -> None:
    """Leave to replace a run is leave to write over its log, but over no other file."""
    if path.parent.resolve() == out:
        if path.suffix not in (".jsonl", ".log"):  # no file of a model is so named
            raise MinibertError(f"a log in the model's folder must end in .jsonl or .log, unlike {path.name}")
        if not path.parent.exists():  # the run will make it
            return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(FIRST_WORDS)) not in (FIRST_WORDS, b""):
                raise MinibertError(f"{path} exists, and is no log: choose another name")
    check_new_file(path, may_replace)


def write_log(path: Path, updates: list[dict[str, Any]], mode: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode, encoding="utf-8") as file:
        file.writelines(f"{json.dumps(update)}\n" for update in updates)
