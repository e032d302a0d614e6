"""Datasets, and the rows of them that a cell is run on."""

import functools
import gzip
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from minibert import MinibertError, load_dataset

from ..papers.cells import Cell

SPLITS = ("train", "dev", "test")
own_files: dict[str, Any] = {}  # a user's datasets, by their files' names
_load_once = functools.cache(load_dataset)


class Split(NamedTuple):
    texts: list
    labels: list

    def pick(self, rows: Iterable[int]) -> "Split":
        rows = list(rows)
        return Split([self.texts[row] for row in rows], [self.labels[row] for row in rows])

    def first(self, count: int | None) -> "Split":
        return Split(self.texts[:count], self.labels[:count])

    def every(self, step: int) -> "Split":
        return Split(self.texts[::step], self.labels[::step])

    def evenly(self, count: int) -> "Split":
        """So many rows, from all through the split."""
        return self.every(len(self.texts) // count).first(count)

    def random_rows(self, count: int | None) -> np.ndarray:
        """The numbers of so many rows, or of all, in an order that is the same every time."""
        return np.random.RandomState(0).permutation(len(self.texts))[:count]

    def label_lists(self) -> list[list]:
        """Each row's labels as a list, whether a row has one or several."""
        return [row if isinstance(row, list) else [row] for row in self.labels]

    def label_set(self) -> set:
        return {label for row in self.label_lists() for label in row}


def dataset(name: str) -> Any:
    """What `load_dataset` returns."""
    return own_files.get(name) or _load_once(name)


def whole_split(name: str, split: str) -> Split:
    return Split(*getattr(dataset(name), split))


def sample(cell: Cell, split: str) -> Split:
    whole = whole_split(cell.dataset, split)
    count = cell.max_rows(split)
    if count is None or count >= len(whole.texts):
        return whole
    return whole.pick(np.sort(whole.random_rows(count)))


def thinned(texts: list[str], limit: int) -> list[str]:
    """At most so many texts, evenly spaced."""
    step = 1 + len(texts) // limit
    return texts[::step]


def row_counts(cell: Cell) -> dict[str, int]:
    return {f"{split}_rows": len(sample(cell, split).texts) for split in SPLITS}


def extent(cell: Cell) -> dict[str, int | bool]:
    """The data that a record must have had, to count for this cell."""
    is_subset = any(dataset(name).is_subset for name in datasets_of(cell))
    return row_counts(cell) | {"subset": is_subset}


def datasets_of(cell: Cell) -> set[str]:
    """The datasets without which the cell cannot run. Those whose texts it excludes may be missing."""
    if cell.corpus:
        return {cell.dataset, cell.corpus.dataset}
    return {cell.dataset}


def data_folder(name: str) -> Path:
    return Path(os.environ.get("MINIBERT_DATA", "data")).expanduser() / name


def read_text(name: str, file: str, source: str) -> str:
    """A file, plain or gzipped, of a dataset that minibert has no reader for. `source` tells a user where to get it."""
    folder = data_folder(name)
    if (folder / file).exists():
        return (folder / file).read_text(encoding="utf-8-sig")
    if (folder / f"{file}.gz").exists():
        with gzip.open(folder / f"{file}.gz", "rt", encoding="utf-8-sig") as unpacked:
            return unpacked.read()
    raise MinibertError(f"put {file}, from {source}, in {folder}, or set MINIBERT_DATA")


def conll_sentences(text: str) -> Iterator[list[list[str]]]:
    """For each sentence, each word's fields. A word has a line, and a blank line ends a sentence."""
    for has_words, lines in itertools.groupby(text.split("\n"), lambda line: bool(line.strip())):
        if has_words:
            yield [line.split("\t") for line in lines]
