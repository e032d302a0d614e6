"""The results of runs, one JSON object to a line."""

import json
import sys
from pathlib import Path
from typing import Any

from minibert import MinibertError

from ..papers.cells import WIDTHS, Cell, in_full

FORMAT_VERSION = 2
Record = dict[str, Any]


def identity(cell: Cell) -> Record:
    return {name: getattr(cell, name) for name in ("dataset", "scale", "model", "seed", "settings")}


def find(records: list[Record], cell: Cell, **also: Any) -> Record | None:
    """The newest record of this cell, whichever table it was run for."""
    return matching(records, identity(cell) | also)


def matching(records: list[Record], wanted: Record) -> Record | None:
    return next((each for each in reversed(records) if all(each.get(k) == v for k, v in wanted.items())), None)


def read(path: Path) -> list[Record]:
    records = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines() if path.exists() else [], 1):
        try:
            record = json.loads(line)
            version = record["format_version"]
        except (ValueError, KeyError, TypeError):
            print(f"warning: {path}, line {number} is not a whole record, and is ignored", file=sys.stderr)
            continue
        if version > FORMAT_VERSION:
            raise MinibertError(f"{path} has format {version}, and this minibert reads up to {FORMAT_VERSION}: upgrade")
        records.append(_migrated(record) if version == 1 else record)
    return records


def _migrated(record: Record) -> Record:
    """Format 1 left out the settings that were minibert's defaults."""
    model, stated = record["model"], record["settings"]
    settings = in_full(stated, model)
    if "head_lr" in settings.keys() - stated.keys() and stated.get("multi_label") and model not in WIDTHS:
        settings["head_lr"] = None  # it went by the model's width, which the record does not give
    return record | {"format_version": FORMAT_VERSION, "settings": settings}


def append(path: Path, record: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    is_cut = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")  # by a kill during the last write
    with path.open("a", encoding="utf-8") as file:
        file.write(
            "\n" * is_cut + json.dumps({"format_version": FORMAT_VERSION, **record}, separators=(",", ":")) + "\n"
        )
