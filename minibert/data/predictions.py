"""Predictions as JSON Lines, CSV or TSV."""

import csv
import json
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from ..errors import MinibertError, argument

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
PLAIN_NUMBER = re.compile(r"[+-]?[.,]?\d+([.,]\d+)*([eE][+-]?\d+)?%?")


def as_cell(value: object) -> str:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe keeps it text."""
    if isinstance(value, float):
        return str(value)
    text = (
        "" if value is None else json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    )
    return f"'{text}" if FORMULA.match(text) and not PLAIN_NUMBER.fullmatch(text) else text


def write_jsonl(file: TextIO, predictions: Iterable[dict[str, Any]]) -> None:
    for prediction in predictions:
        ours = {key: value for key, value in prediction.items() if key not in ("text", "cells")}
        print(json.dumps(_with_cells(ours, prediction), default=str), file=file)


def write_table(file: TextIO, predictions: Iterable[dict[str, Any]], separator: str) -> None:
    """The rows wait on disk until the header is known, since a late row of JSON may bring a new column."""
    header: dict[str, None] = {}
    with tempfile.TemporaryFile("w+", encoding="utf-8") as waiting:
        for prediction in predictions:
            for answer in _table_rows(prediction):
                cells = _with_cells({"row": prediction["row"], "id": prediction.get("id"), **answer}, prediction)
                header |= dict.fromkeys(cells)
                print(json.dumps(cells, default=str), file=waiting)
        waiting.seek(0)
        writer = csv.writer(file, delimiter=separator)
        writer.writerows([list(map(as_cell, header))] if header else [])
        writer.writerows([as_cell(cells.get(name)) for name in header] for cells in map(json.loads, waiting))


def _with_cells(ours: dict[str, Any], prediction: dict[str, Any]) -> dict[str, Any]:
    """The input's own columns follow ours. One whose name is taken, such as label, becomes input_label."""
    merged, cells = dict(ours), prediction.get("cells") or {}
    for name, cell in cells.items():
        if name in ("text", "pair") and name in ours and (cell or "") == ours[name]:
            continue
        is_ours = name in ours or name in ("id", "entities")
        while is_ours:
            name = f"input_{name}"
            is_ours = name in cells or name in merged
        merged[name] = cell
    return merged


def _table_rows(prediction: dict[str, Any]) -> list[dict[str, Any]]:
    """One for a text; from a tagger, one for each word."""
    if "tags" in prediction:
        words = zip(prediction["words"], prediction["tags"], prediction["scores"], strict=True)
        return [{"word": word, "tag": tag, "score": score} for word, tag, score in list(words) or [(None, None, None)]]
    text = prediction["text"]
    answer: dict[str, Any] = {
        key: prediction[key] for key in ("label", "labels", "value", "answered") if key in prediction
    }
    if "labels" in prediction:
        answer["labels"] = ", ".join(map(str, prediction["labels"] or ()))
    scores = {f"score_{name}": score for name, score in prediction.get("scores", {}).items()}
    return [answer | scores | ({"text": text} if isinstance(text, str) else {"text": text[0], "pair": text[1]})]


def check_new_file(path: Path, overwrite: bool) -> None:
    """Try an output before the work that is to fill it."""
    try:
        if path.is_dir():
            raise MinibertError(f"{path} is a folder: name a file")
        if path.is_file() and not overwrite:
            raise MinibertError(f"{path} exists: choose another name, or pass {argument('overwrite', True)}")
        if _is_stream(path):
            return
        target = Path(os.path.realpath(path))
        if not target.parent.is_dir():
            link = f"{path} is a link to {target}, and " if path.is_symlink() else ""
            raise MinibertError(f"{link}the folder {target.parent if link else path.parent} does not exist")
        _partial(target).unlink()
    except OSError as error:
        raise MinibertError(f"cannot write {path} ({error.strerror}): choose another place") from error


@contextmanager
def new_file(path: Path) -> Iterator[TextIO]:
    """A file that appears whole or not at all. A pipe or a device is written to directly."""
    if _is_stream(path):
        with _open(path) as file:
            yield file
        return
    target = Path(os.path.realpath(path))  # a link stays, and what it leads to is replaced
    partial = _partial(target)
    try:
        with _open(partial) as file:
            if target.exists():
                shutil.copymode(target, partial)  # before anything private is written
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


def _partial(target: Path) -> Path:
    """A new, empty file beside the target, since only a move within one disk is atomic."""
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    partial.touch(exist_ok=False)
    return partial


def _open(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")
