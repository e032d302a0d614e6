"""The rows that a cell is run on."""

import functools
from typing import Any

import numpy as np

from minibert import load_dataset

from ..papers.cells import Cell

SPLITS = ("train", "dev", "test")
own_files: dict[str, Any] = {}  # a user's datasets, by their files' names
_named = functools.cache(load_dataset)


def dataset(name: str) -> Any:
    return own_files.get(name) or _named(name)


def sample(cell: Cell, split: str) -> tuple[list[str], list[Any]]:
    texts, labels = getattr(dataset(cell.dataset), split)
    cap = cell.cap(split)
    if cap is None or cap >= len(texts):
        return texts, labels
    rows = np.sort(np.random.RandomState(0).permutation(len(texts))[:cap])
    return [texts[row] for row in rows], [labels[row] for row in rows]


def row_counts(cell: Cell) -> dict[str, int]:
    return {f"{split}_rows": len(sample(cell, split)[0]) for split in SPLITS}


def extent(cell: Cell) -> dict[str, Any]:
    """The data that a record must have had, to count here."""
    return row_counts(cell) | {"subset": is_subset(cell)}


def is_subset(cell: Cell) -> bool:
    return dataset(cell.dataset).is_subset or bool(cell.corpus and is_subset(cell.corpus))


def datasets_of(cell: Cell) -> set[str]:
    """Every dataset that must be at hand. The texts to exclude are taken from those that are."""
    return {cell.dataset} | (datasets_of(cell.corpus) if cell.corpus else set())
