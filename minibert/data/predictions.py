"""Predictions as JSON Lines, CSV or TSV."""

import csv
import json
import re
import tempfile
from collections.abc import Iterable
from typing import Any, TextIO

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
