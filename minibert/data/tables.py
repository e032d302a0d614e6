"""A user's file, of whatever kind, as a stream of rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import MinibertError, some, warn
from . import formats
from .columns import Columns
from .files import MAX_ROW_CHARACTERS, display_name, problem, too_long
from .labels import is_blank

READERS = {
    "csv": formats.read_csv,
    "tsv": formats.read_tsv,
    "jsonl": formats.read_jsonl,
    "json": formats.read_json,
    "lines": formats.read_plain_lines,
    "hedwig": formats.read_hedwig,
    "parquet": formats.read_parquet,
    "xlsx": formats.read_excel,
}
OTHER_SUFFIXES = {"txt": "lines", "ndjson": "jsonl", "tab": "tsv", "xlsm": "xlsx"}


class Row(NamedTuple):
    line: int
    text: str | tuple[str, str]
    label: Any
    id: Any  # None if the file has no ids


class Split(NamedTuple):
    texts: list
    labels: list


def guess_format(path: str, columns: Columns) -> str:
    suffix = Path(path.lower().removesuffix(".gz")).suffix[1:]
    name = "lines" if path == "-" else OTHER_SUFFIXES.get(suffix, suffix)
    if name == "lines" and (columns.labelled or columns.text or columns.pair or columns.names):
        return "tsv"  # only a table has columns; its reader finds the separator
    if name not in READERS:
        raise MinibertError(f"cannot tell what kind of file {path} is: give --format {'|'.join(READERS)}")
    return name


def read_rows(path: str, columns: Columns, encoding: str = "utf-8", form: str | None = None) -> Iterator[Row]:
    if path != "-" and not Path(path).exists():
        raise MinibertError(f"{path} does not exist")
    is_folder = path != "-" and Path(path).is_dir()
    reader = formats.read_folder if is_folder else READERS[form or guess_format(path, columns)]
    for line, record in reader(path, encoding, columns):
        parts = ["" if record[role] is None else str(record[role]) for role in ("text", "pair") if role in record]
        if sum(map(len, parts)) > MAX_ROW_CHARACTERS:
            raise too_long(path, line)
        yield Row(line, parts[0] if len(parts) == 1 else (parts[0], parts[1]), record.get("label"), record.get("id"))


def read_labelled(path: str, columns: Columns, encoding: str, form: str | None, multi_label: bool) -> Split:
    """A whole file. A row with no label is reported by line and left out, unless the task is multi-label."""
    split, unlabelled = Split([], []), []
    spellings: dict[str, str] = {}  # one string per label, not one per row
    for row in read_rows(path, columns, encoding, form):
        label = row.label
        if isinstance(label, dict):
            raise problem(path, row.line, "the label is an object, not a name")
        if isinstance(label, list) and not multi_label:
            if len(label) > 1:
                raise problem(path, row.line, "the row has several labels: train with --multi-label")
            label = label[0] if label else None
        if is_blank(label) and not multi_label:
            unlabelled.append(row.line)
            continue
        split.texts.append(row.text)
        split.labels.append(spellings.setdefault(label, label) if isinstance(label, str) else label)
    if unlabelled:
        warn(f"{display_name(path)}: {len(unlabelled):,} row(s) left out for a blank label, on line {some(unlabelled)}")
    if not split.texts:
        raise MinibertError(f"{display_name(path)} has no labelled rows")
    return split
