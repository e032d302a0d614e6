"""Each update's loss and rate, as JSON Lines that can be read while the run goes on."""

import json
from pathlib import Path
from typing import Any

from ..data.predictions import check_new_file

FIRST_WORDS = b'{"update": 1,'


def check_log(path: Path, out: Path | None, resume: bool, overwrite: bool) -> None:
    """To resume is leave to write over a log, but over no other file."""
    if path.parent.resolve() == out and not path.parent.exists():  # the run will make it
        return
    if resume and path.is_file():
        with path.open("rb") as file:
            overwrite = overwrite or file.read(len(FIRST_WORDS)) in (FIRST_WORDS, b"")
    check_new_file(path, overwrite)


def write_log(path: Path, updates: list[dict[str, Any]], mode: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode, encoding="utf-8") as file:
        file.writelines(f"{json.dumps(update)}\n" for update in updates)
