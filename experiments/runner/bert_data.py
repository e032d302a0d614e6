"""GLUE's and WNUT-17's files, under the names and in the layouts that their makers gave them."""

import gzip
import itertools
import os
from pathlib import Path
from typing import Any

from minibert import MinibertError

Split = tuple[list[Any], list[Any]]

# The columns of the texts, and of the label. CoLA alone has no header.
GLUE = {"cola": ((3,), 1), "mrpc": ((3, 4), 0), "rte": ((1, 2), 3), "stsb": ((7, 8), 9)}
WNUT_FILES = {"train": "wnut17train.conll", "dev": "emerging.dev.conll", "test": "emerging.test.annotated"}
SOURCES = dict.fromkeys(GLUE, "https://gluebenchmark.com/tasks") | {
    "wnut17": "https://github.com/leondz/emerging_entities_17"
}


def splits(task: str) -> dict[str, Split]:
    """GLUE's test labels are not public, so its tasks have train and dev only."""
    if task in GLUE:
        return {name: _glue(task, _lines(task, f"{name}.tsv")) for name in ("train", "dev")}
    return {name: _sentences(_lines(task, file)) for name, file in WNUT_FILES.items()}


def _lines(task: str, file: str) -> list[str]:
    folder = Path(os.environ.get("MINIBERT_DATA", "data")).expanduser() / task
    for path, opener in ((folder / file, open), (folder / f"{file}.gz", gzip.open)):
        if path.exists():
            with opener(path, "rt", encoding="utf-8-sig") as lines:  # type: ignore[operator]
                return [line.rstrip("\n") for line in lines]
    raise MinibertError(f"put {file}, from {SOURCES[task]}, in {folder}, or set MINIBERT_DATA")


def _glue(task: str, lines: list[str]) -> Split:
    columns, label = GLUE[task]
    rows = [line.split("\t") for line in lines[task != "cola" :] if line]  # quotes are part of the text
    texts = [row[columns[0]] if len(columns) == 1 else (row[columns[0]], row[columns[1]]) for row in rows]
    return texts, [float(row[label]) if task == "stsb" else row[label] for row in rows]


def _sentences(lines: list[str]) -> Split:
    runs = itertools.groupby(lines, lambda line: bool(line.strip()))
    sentences = [[line.split("\t") for line in run] for has_words, run in runs if has_words]
    return [[word for word, _ in rows] for rows in sentences], [[tag for _, tag in rows] for rows in sentences]
