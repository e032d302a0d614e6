"""Predictions as JSON Lines, CSV or TSV."""

import csv
import json
import re
import tempfile
from collections.abc import Callable, Iterable
from typing import Any, TextIO

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
PLAIN_NUMBER = re.compile(r"[+-]?[.,]?\d+([.,]\d+)*([eE][+-]?\d+)?%?")
NOT_THE_ANSWER = ("row", "id", "scores", "text", "cells")
RESERVED_NAMES = ("id", "entities")  # These are ours even in a row that lacks them.

# A row's number as "row", perhaps its "id", the model's answer under the task's own keys, its "text" and its "cells".
Prediction = dict[str, Any]
Record = dict[str, object]  # one row of the output
Layout = Callable[[Prediction], list[Record]]  # the rows of a table that one prediction takes


def write_jsonl(file: TextIO, predictions: Iterable[Prediction]) -> None:
    for prediction in predictions:
        ours = {key: value for key, value in prediction.items() if key not in ("text", "cells")}
        record = _with_input_cells(ours, prediction)
        print(json.dumps(record, default=str), file=file)


def write_table(file: TextIO, predictions: Iterable[Prediction], separator: str, layout: Layout) -> None:
    """The rows wait on disk until the header is known, since a late row of JSON input may bring a new column."""
    header: dict[str, None] = {}  # an ordered set
    with tempfile.TemporaryFile("w+", encoding="utf-8") as waiting:
        for prediction in predictions:
            for place, answer in enumerate(layout(prediction)):
                ours = {"row": prediction["row"], "id": prediction.get("id"), **answer}
                # On every word's row, the input's cells would make the output grow with the square of a text's length.
                record = _with_input_cells(ours, prediction) if place == 0 else ours
                header |= dict.fromkeys(record)
                print(json.dumps(record, default=str), file=waiting)
        if not header:
            return
        writer = csv.writer(file, delimiter=separator)
        writer.writerow([as_cell(name) for name in header])
        waiting.seek(0)
        for line in waiting:
            record = json.loads(line)
            writer.writerow([as_cell(record.get(name)) for name in header])


def row_per_text(prediction: Prediction) -> list[Record]:
    """The cells for a text that has one answer: that answer, any score for each label, and the text."""
    answer: Record = {key: value for key, value in prediction.items() if key not in NOT_THE_ANSWER}
    if "labels" in answer:
        answer["labels"] = ", ".join(map(str, prediction["labels"] or ()))
    for name, score in prediction.get("scores", {}).items():
        answer[f"score_{name}"] = score
    if isinstance(prediction["text"], str):
        answer["text"] = prediction["text"]
    else:
        answer["text"], answer["pair"] = prediction["text"]
    return [answer]


def row_per_word(prediction: Prediction) -> list[Record]:
    """A tagger's cells, with a row for each word. A text with no words still has one row."""
    if not prediction["words"]:
        return [{"word": None, "tag": None, "score": None}]
    tagged = zip(prediction["words"], prediction["tags"], prediction["scores"], strict=True)
    return [{"word": word, "tag": tag, "score": score} for word, tag, score in tagged]


def _with_input_cells(ours: Record, prediction: Prediction) -> Record:
    """The input's own columns follow ours. One whose name is taken, such as label, becomes input_label."""
    record = dict(ours)
    cells = prediction.get("cells") or {}
    for name, cell in cells.items():
        if name in ("text", "pair") and ours.get(name) == (cell or ""):
            continue
        if name in ours or name in RESERVED_NAMES:
            name = f"input_{name}"
            while name in cells or name in record:
                name = f"input_{name}"
        record[name] = cell
    return record


def as_cell(value: object) -> str:
    """A value as the text of a cell. A spreadsheet would run one that starts like a formula, so that gets a '."""
    if value is None:
        return ""
    if isinstance(value, float):
        return str(value)
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    if FORMULA.match(text) and not PLAIN_NUMBER.fullmatch(text):
        return f"'{text}"
    return text
