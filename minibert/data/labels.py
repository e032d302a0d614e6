"""Labels are matched by name, however they are spelled, and given back as they came."""

import functools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import MinibertError, argument, in_command, some, warn

MAX_LABELS = 10_000
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
Encoded = list[tuple[int, ...]]  # the indices of each row's labels


def is_blank(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    return label is None or isinstance(label, float) and math.isnan(label) or type(label).__name__ == "NAType"


@functools.lru_cache(maxsize=4 * MAX_LABELS, typed=True)
def label_key(label: Any) -> str:
    """What is the same for "Bug " and "bug", and for 2, "2" and "2.0"."""
    key = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    return re.sub(r"\.0+$", "", key) if NUMBER.fullmatch(key) else key


def is_matrix(rows: Sequence[Any]) -> bool:
    """Whether multi-label labels come as scikit-learn has them, with a 0/1 column per label."""
    return all(
        isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) > 1 and all(x in (0, 1) for x in row)
        for row in rows
    )


def labels_of(row: Any, multi_label: bool) -> list[Any]:
    """One row's labels as plain Python values."""
    if isinstance(row, list | tuple | set | frozenset | np.ndarray):
        if not multi_label and len(row) > 1:
            raise MinibertError(f"a row has several labels: use {argument('multi_label', True)}")
        labels = list(row)
    elif multi_label and isinstance(row, str):
        listed = re.fullmatch(r"\s*\[(.*)\]\s*", row)  # pandas writes a list into a cell as ['a', 'b']
        parts = [part.strip() for part in (listed[1] if listed else row).split(",")]
        labels = [part.strip("'\"") for part in parts] if listed else parts
    else:
        labels = [row]
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    labels = [label for label in labels if not is_blank(label)]
    for label in labels:
        if not isinstance(label, str | int | float):
            raise MinibertError(f"a label must be a string or a number, not a {type(label).__name__}")
    if len(labels) > 2 and {label_key(label) for label in labels} <= {"0", "1"}:
        raise MinibertError(f"a row's labels are {some(labels)}: list the labels that it has, not a 0 or 1 for each")
    return labels


@dataclass(frozen=True)
class Labels:
    classes: list[Any]
    multi_label: bool = False
    matrix: bool = False  # the user gave a 0/1 matrix, and gets one back
    columns: list[str] | None = None  # that matrix's names, if it had any; its classes are their numbers

    @staticmethod
    def of_matrix(width: int, columns: list[str] | None, kept: "Labels | None" = None) -> "Labels":
        """The labels of a `kept` head that the matrix lacks come after its own."""
        if width > MAX_LABELS:
            raise MinibertError(f"the label matrix has more than {MAX_LABELS:,} columns")
        if kept and columns:
            own = set(map(label_key, columns))
            columns = columns + [name for name in kept.names if label_key(name) not in own]
        elif kept and kept.columns and len(kept.columns) == width:
            columns = kept.columns
        elif kept and (lacking := sorted(set(map(label_key, kept.names)) - set(map(str, range(width))))):
            raise MinibertError(
                f"the label matrix has no column for {some(lacking)} of the kept head: name its columns, "
                f"or pass {argument('warm_start', False)}"
            )
        return Labels(list(range(len(columns) if columns else width)), multi_label=True, matrix=True, columns=columns)

    @staticmethod
    def discover(rows: Sequence[Any], multi_label: bool, kept: "Labels | None" = None) -> "Labels":
        """In the order in which people list them: by number if all are numbers, and otherwise whatever their case.

        The labels of a `kept` head are among them, also those that no row has.
        """
        spellings: dict[str, Counter] = defaultdict(Counter)
        for row in rows:
            for label in labels_of(row, multi_label):
                spellings[label_key(label)][label] += 1
            if len(spellings) > MAX_LABELS:
                raise MinibertError(f"there are more than {MAX_LABELS:,} labels: {_doubt()}")
        are_strings = any(isinstance(label, str) for counts in spellings.values() for label in counts)
        for label in kept.known_as if kept else ():
            spellings.setdefault(label_key(label), Counter([_in_kind(label, are_strings)]))
        if len(spellings) < (1 if multi_label else 2):
            raise MinibertError(f"the training data have {len(spellings)} label(s), and a classifier needs two or more")
        if merged := [" = ".join(map(repr, counts)) for counts in spellings.values() if len(counts) > 1]:
            warn(f"spellings of a label were merged: {some(merged)}")
        _warn_of_odd_labels({key: counts.total() for key, counts in spellings.items()}, multi_label)
        is_numeric = all(NUMBER.fullmatch(key) for key in spellings)
        keys = sorted(spellings, key=float) if is_numeric else sorted(spellings)
        return Labels([_usual_spelling(key, spellings[key]) for key in keys], multi_label)

    @property
    def known_as(self) -> list[Any]:
        """What a user calls each label."""
        return self.columns or self.classes

    @property
    def names(self) -> list[str]:
        return list(map(str, self.known_as))

    @property
    def sorted_classes(self) -> list[Any]:
        """As `np.unique` orders them. Numbers that are mixed with strings count as strings there."""
        return sorted(self.classes, key=str if any(isinstance(label, str) for label in self.classes) else None)

    @functools.cached_property
    def indices(self) -> dict[str, int]:
        """A column goes by its name; and by its number too, unless a name could be taken for one."""
        by_name = {label_key(name): index for index, name in enumerate(self.names)}
        if self.columns and not any(map(NUMBER.fullmatch, by_name)):
            return by_name | {str(index): index for index in self.classes}
        return by_name

    def index(self, label: Any) -> int:
        if label_key(label) not in self.indices:
            raise MinibertError(f"{label!r} is not one of the labels: {some(self.names, 20)}")
        return self.indices[label_key(label)]

    def encode(self, rows: Sequence[Any]) -> tuple[Encoded, list[str]]:
        """Each row's indices, and the names of unknown labels, which are numbered on from the known ones."""
        if self.matrix and is_matrix(rows):
            if len(rows[0]) != len(self.classes):
                raise MinibertError(f"this model takes its labels as a 0/1 matrix of {len(self.classes)} columns")
            return [tuple(np.flatnonzero(row).tolist()) for row in rows], []
        indices, encoded = dict(self.indices), []
        unseen: list[str] = []
        shared: dict[tuple[int, ...], tuple[int, ...]] = {}  # equal rows share one tuple
        for row in rows:
            labels = labels_of(row, self.multi_label)
            for label in labels:
                if label_key(label) not in indices:
                    indices[label_key(label)] = len(self.classes) + len(unseen)
                    unseen.append(str(label).strip())
            if len(unseen) > MAX_LABELS:
                raise MinibertError(f"more than {MAX_LABELS:,} labels are unknown: {_doubt()}")
            found = tuple(sorted({indices[label_key(label)] for label in labels}))
            encoded.append(shared.setdefault(found, found))
        return encoded, unseen

    def decode(self, chosen: Encoded) -> list[Any]:
        named = [[self.classes[index] for index in row] for row in chosen]
        return named if self.multi_label else [label for (label,) in named]

    def as_given(self, decoded: list[Any]) -> list[Any]:
        """As rows of 0 and 1, if that is how the user gave them. A row of None stays so."""
        if not self.matrix:
            return decoded
        return [None if row is None else [int(label in row) for label in self.classes] for row in decoded]


def to_matrix(encoded: Sequence[tuple[int, ...]], width: int) -> np.ndarray:
    matrix = np.zeros((len(encoded), width), dtype=bool)
    for row, indices in enumerate(encoded):
        matrix[row, list(indices)] = True
    return matrix


def _warn_of_odd_labels(counts: dict[str, int], multi_label: bool) -> None:
    """Signs that the column holds something other than one label in each cell."""
    for key in counts:
        parts = [part.strip() for part in re.split("[,;|]", key)]
        if len(parts) > 1 and all(part in counts for part in parts):
            remedy = "separate labels by commas" + f", and use {argument('multi_label', True)}" * (not multi_label)
            warn(f"{key!r} is read as one label; if it is several, {remedy}")
            break
    alike = defaultdict(list)
    for key in counts:
        alike[re.sub(r"[ _-]+", " ", key.strip(".,;:!'\"")) if not NUMBER.fullmatch(key) else key].append(key)
    if close := [" and ".join(map(repr, keys)) for stem, keys in alike.items() if len(keys) > 1 and stem]:
        warn(f"labels that differ only in punctuation are kept apart: {some(close)}; if they are one, spell them alike")
    if len(counts) > 20 and max(counts.values()) == 1:
        warn(f"each of the {len(counts):,} labels has only one row: {_doubt()}")


def _doubt() -> str:
    return "is --label-column the right column?" if in_command.get() else "are these the labels?"


def _in_kind(label: Any, as_string: bool) -> Any:
    """A kept label in the type of the new ones, since a command reads all labels as strings."""
    if as_string:
        return str(label)
    return int(label) if isinstance(label, str) and re.fullmatch(r"0|-?[1-9]\d*", label) else label


def _usual_spelling(key: str, counts: Counter) -> Any:
    label = counts.most_common(1)[0][0]
    if not isinstance(label, str):
        return label
    return key if len(counts) > 1 and NUMBER.fullmatch(key) else label.strip()
