"""Records of results: a file of runs has one JSON object to a line, and a measurement is a JSON file of its own."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from minibert import MinibertError

from ..papers.cells import WIDTHS, Cell, full_recipe
from .machine import provenance
from .speaking import say

FORMAT_VERSION = 2
Record = dict[str, Any]  # a JSON object


def identity(cell: Cell) -> Record:
    """The fields by which a record is known to be this cell's."""
    return {name: getattr(cell, name) for name in ("dataset", "scale", "model", "seed", "settings")}


def find(records: list[Record], cell: Cell, **also: object) -> Record | None:
    """The newest record of this cell, whichever table it was run for."""
    return matching(records, identity(cell) | also)


def all_matching(records: list[Record], wanted: Record) -> list[Record]:
    """The records that have all the wanted values, oldest first."""
    return [record for record in records if all(record.get(name) == value for name, value in wanted.items())]


def matching(records: list[Record], wanted: Record) -> Record | None:
    """The newest record that has all the wanted values."""
    found = all_matching(records, wanted)
    return found[-1] if found else None


def read(path: Path) -> list[Record]:
    if not path.exists():
        return []
    records = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        try:
            record = json.loads(line)
            version = record["format_version"]
        except (ValueError, KeyError, TypeError):
            say(f"warning: {path}, line {number} is not a whole record, and is ignored")
            continue
        if version > FORMAT_VERSION:
            raise MinibertError(f"{path} has format {version}, and this minibert reads up to {FORMAT_VERSION}: upgrade")
        records.append(_from_format_1(record) if version == 1 else record)
    return records


def _from_format_1(record: Record) -> Record:
    """Format 1 leaves out the settings that were minibert's defaults."""
    model, stated = record["model"], record["settings"]
    settings = full_recipe(stated, model)
    has_default_head_lr = "head_lr" in settings and "head_lr" not in stated
    if has_default_head_lr and stated.get("multi_label") and model not in WIDTHS:
        settings["head_lr"] = None  # It depends on the model's width, which the record does not give.
    return record | {"format_version": FORMAT_VERSION, "settings": settings}


def append(path: Path, record: Record) -> None:
    line = json.dumps({"format_version": FORMAT_VERSION, **record}, separators=(",", ":"))
    earlier = path.read_bytes() if path.exists() else b""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        if earlier and not earlier.endswith(b"\n"):  # A kill cut the last line short.
            file.write("\n")
        file.write(f"{line}\n")


def read_json(path: Path) -> Record:
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path: Path, record: Record) -> None:
    text = json.dumps(record, indent=1) + "\n"
    write_atomically(path, lambda draft: draft.write_text(text, encoding="utf-8"))


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """`write` fills a draft, which then takes the file's place. So a kill leaves the last whole file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    write(draft)
    draft.replace(path)


def save_measurement(path: Path, **results: object) -> Record:
    """Writes what was measured on the CPU, with where it was measured."""
    record = {"format_version": 1, **provenance("cpu"), **results}
    write_json(path, record)
    return record


def digest(value: object, *, sort_keys: bool = False) -> str:
    """Twelve characters that stand for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=sort_keys).encode()).hexdigest()[:12]


def slug(title: str) -> str:
    """A title as a part of a file's name."""
    return "-".join(re.findall(r"[a-z0-9]+", title.lower()))
