"""Predictions as JSON Lines, CSV or TSV."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from ..errors import MinibertError, argument

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def as_cell(value: object) -> str:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe keeps it text."""
    text = "" if value is None else str(value)
    return f"'{text}" if FORMULA.match(text) and not PLAIN_NUMBER.fullmatch(text) else text


def write_jsonl(file: TextIO, predictions: Iterable[dict[str, Any]]) -> None:
    for prediction in predictions:
        print(json.dumps({key: value for key, value in prediction.items() if key != "text"}, default=str), file=file)


def write_table(file: TextIO, predictions: Iterable[dict[str, Any]], separator: str) -> None:
    """The columns are row, id (empty if the input has none), label or labels, a score per label, and text."""
    writer = csv.writer(file, delimiter=separator)
    for prediction in predictions:
        key = "label" if "label" in prediction else "labels"
        texts = [prediction["text"]] if isinstance(prediction["text"], str) else prediction["text"]
        if prediction["row"] == 1:
            writer.writerow(
                ["row", "id", key, *(f"score_{name}" for name in prediction["scores"]), *["text", "pair"][: len(texts)]]
            )
        label = prediction["label"] if key == "label" else ", ".join(map(str, prediction["labels"]))
        cells = [as_cell(value) for value in (prediction["row"], prediction.get("id"), label)]
        writer.writerow([*cells, *prediction["scores"].values(), *map(as_cell, texts)])


def check_new_file(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise MinibertError(f"{path} is a folder: name a file")
    if path.is_file() and not overwrite:
        raise MinibertError(f"{path} exists: choose another name, or pass {argument('overwrite', True)}")
    if not path.parent.is_dir():
        raise MinibertError(f"the folder {path.parent} does not exist")


@contextmanager
def new_file(path: Path) -> Iterator[TextIO]:
    """A file that appears whole or not at all. A pipe or a device is written to directly."""
    is_stream = path.exists() and not path.is_file()
    partial = path if is_stream else path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        if not is_stream:
            partial.replace(path)
    finally:
        if not is_stream:
            partial.unlink(missing_ok=True)
