"""A classifier's labels. They are matched by name, however they are spelled, and given back as they came."""

import ast
import functools
import json
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..errors import MinibertError, argument, in_command, some, warn

MAX_LABELS = 10_000
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
PRINTED_LIST = re.compile(r"\s*\[(.*)\]\s*")  # pandas writes a list into a cell as ['a', 'b'].

Label = str | int | float
Encoded = list[tuple[int, ...]]  # the indices of each row's labels
Spellings = dict[str, Counter[Label]]  # for each label's key, how often it is spelled in each way


def is_blank(label: object) -> bool:
    """Whether a cell holds nothing: spaces, None, NaN or pandas' NA."""
    if isinstance(label, str):
        return not label.strip()
    if isinstance(label, float):
        return math.isnan(label)
    return label is None or type(label).__name__ == "NAType"  # It is known by name, as pandas may not be installed.


@functools.lru_cache(maxsize=4 * MAX_LABELS, typed=True)
def label_key(label: Label) -> str:
    """What is the same for "Bug " and "bug", and for 2, "2" and "2.0"."""
    folded = unicodedata.normalize("NFKC", str(label)).casefold()
    key = " ".join(folded.split())
    return re.sub(r"\.0+$", "", key) if NUMBER.fullmatch(key) else key


def labels_of(row: object, multi_label: bool) -> list[Label]:
    """One row's labels as plain Python values, without the blank ones."""
    if isinstance(row, list | tuple | set | frozenset | np.ndarray):
        if not multi_label and len(row) > 1:
            raise MinibertError(f"a row has several labels: use {argument('multi_label', True)}")
        given = list(row)
    elif multi_label and isinstance(row, str):
        given = _labels_in_cell(row)
    else:
        given = [row]

    labels = []
    for label in given:
        if isinstance(label, np.generic):
            label = label.item()
        if is_blank(label):
            continue
        if not isinstance(label, Label):
            raise MinibertError(f"a label must be a string or a number, not a {type(label).__name__}")
        labels.append(label)
    if len(labels) > 2 and set(map(label_key, labels)) <= {"0", "1"}:
        raise MinibertError(f"a row's labels are {some(labels)}: list the labels that it has, not a 0 or 1 for each")
    return labels


def _labels_in_cell(cell: str) -> list[str]:
    """Commas part the labels. In a list of quoted ones, a label may itself hold a comma, or an escaped character."""
    printed = PRINTED_LIST.fullmatch(cell)
    if not printed:
        return [part.strip() for part in cell.split(",")]
    items = _parsed_list(cell.strip())
    if items and all(isinstance(item, str) for item in items):
        return [str(item) for item in items]
    return [part.strip().strip("'\"") for part in printed[1].split(",")]


def _parsed_list(text: str) -> list[object] | None:
    """None unless it is JSON, or just what Python prints. Python would also take ['a' 'b'], as a single string."""
    with suppress(ValueError, RecursionError):
        return list(json.loads(text))
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        items = list(ast.literal_eval(text))
        if repr(items) == text:
            return items
    return None


def is_matrix(rows: Sequence[object]) -> bool:
    """Whether multi-label labels come as scikit-learn has them: an indicator matrix, with a 0/1 column per label."""
    widths = set()
    for row in rows:
        if not isinstance(row, list | tuple | np.ndarray) or len(row) < 2 or not all(cell in (0, 1) for cell in row):
            return False
        widths.add(len(row))
    return len(widths) <= 1


def without_column(known: Iterable[str], columns: Iterable[str]) -> list[str]:
    """The `known` labels for which a table with a column for each label has none."""
    given = set(map(label_key, columns))
    return [label for label in known if label_key(label) not in given]


def to_matrix(encoded: Sequence[tuple[int, ...]], width: int) -> np.ndarray:
    """The indicator matrix [rows, width] of each row's indices."""
    matrix = np.zeros((len(encoded), width), dtype=bool)
    for row, indices in enumerate(encoded):
        matrix[row, list(indices)] = True
    return matrix


@dataclass(frozen=True)
class Labels:
    """The classes of a head, in the order of its outputs."""

    classes: list[Label]
    multi_label: bool = False
    matrix: bool = False  # The user gave an indicator matrix, and gets one back. Its classes are its columns' numbers.
    columns: list[str] | None = None  # the names of that matrix's columns, if it had any

    @staticmethod
    def discover(rows: Iterable[object], multi_label: bool, kept: "Labels | None" = None) -> "Labels":
        """The rows' labels and those of a `kept` head: in numeric order if all are numbers, and else alphabetical."""
        spellings: Spellings = defaultdict(Counter)
        for row in rows:
            for label in labels_of(row, multi_label):
                spellings[label_key(label)][label] += 1
            if len(spellings) > MAX_LABELS:
                raise MinibertError(f"there are more than {MAX_LABELS:,} labels: {_wrong_column_question()}")
        if kept:
            are_strings = any(isinstance(label, str) for counts in spellings.values() for label in counts)
            for label in kept.known_as:
                spelling = str(label) if are_strings else _as_whole_number(label)
                spellings.setdefault(label_key(label), Counter([spelling]))
        if len(spellings) < (1 if multi_label else 2):
            raise MinibertError(f"the training data have {len(spellings)} label(s), and a classifier needs two or more")
        _warn_of_odd_labels(spellings, multi_label)

        are_numbers = all(NUMBER.fullmatch(key) for key in spellings)
        keys = sorted(spellings, key=float) if are_numbers else sorted(spellings)
        classes = [_usual_spelling(key, spellings[key]) for key in keys]
        return Labels(classes, multi_label)

    @staticmethod
    def of_matrix(width: int, columns: list[str] | None, kept: "Labels | None" = None) -> "Labels":
        """The labels of an indicator matrix, followed by those of a `kept` head that it lacks."""
        if width > MAX_LABELS:
            raise MinibertError(f"the label matrix has more than {MAX_LABELS:,} columns")
        if kept and columns:
            own = set(map(label_key, columns))
            columns = columns + [name for name in kept.names if label_key(name) not in own]
        elif kept and kept.columns and len(kept.columns) == width:
            columns = kept.columns
        elif kept:
            numbers = {str(number) for number in range(width)}
            if lacking := sorted(set(map(label_key, kept.names)) - numbers):
                remedy = f"name its columns, or pass {argument('warm_start', False)}"
                raise MinibertError(f"the label matrix has no column for {some(lacking)} of the kept head: {remedy}")
        count = len(columns) if columns else width
        return Labels(list(range(count)), multi_label=True, matrix=True, columns=columns)

    def renamed(self, names: list[str]) -> "Labels":
        """The labels under the names that a user has given them in a saved model, if those are other names."""
        if len(names) != len(self.classes) or names in (self.names, list(map(str, self.classes))):
            return self
        if len(set(map(label_key, names))) < len(names):
            raise ValueError("two of its labels have one name")
        return replace(self, columns=names) if self.matrix else replace(self, classes=list(names))

    @property
    def known_as(self) -> Sequence[Label]:
        """What a user calls each label."""
        return self.columns or self.classes

    @property
    def names(self) -> list[str]:
        return [str(label) for label in self.known_as]

    @property
    def sorted_classes(self) -> list[Label]:
        """As `np.unique` orders them. Numbers that are mixed with strings count as strings there."""
        if any(isinstance(label, str) for label in self.classes):
            return sorted(self.classes, key=str)
        return sorted(self.classes)

    @functools.cached_property
    def indices(self) -> dict[str, int]:
        """Each label's index, by its key. A named column goes by its number too, unless a name is itself a number."""
        indices = {label_key(name): index for index, name in enumerate(self.names)}
        if self.columns and not any(NUMBER.fullmatch(key) for key in indices):
            indices |= {str(index): index for index in range(len(self.classes))}
        return indices

    def index(self, label: Label) -> int:
        if label_key(label) not in self.indices:
            raise MinibertError(f"{label!r} is not one of the labels: {some(self.names, 20)}")
        return self.indices[label_key(label)]

    def encode(self, rows: Sequence) -> tuple[Encoded, list[str]]:
        """Each row's indices, and the names of unknown labels, which are numbered on from the known ones."""
        if self.matrix and is_matrix(rows):
            if len(rows[0]) != len(self.classes):
                raise MinibertError(f"this model takes its labels as a 0/1 matrix of {len(self.classes)} columns")
            return [tuple(np.flatnonzero(row).tolist()) for row in rows], []

        indices = dict(self.indices)
        encoded = []
        unknown: list[str] = []
        shared: dict[tuple[int, ...], tuple[int, ...]] = {}  # Equal rows share one tuple, to save memory.
        for row in rows:
            found = set()
            for label in labels_of(row, self.multi_label):
                key = label_key(label)
                if key not in indices:
                    indices[key] = len(self.classes) + len(unknown)
                    unknown.append(str(label).strip())
                found.add(indices[key])
            if len(unknown) > MAX_LABELS:
                raise MinibertError(f"more than {MAX_LABELS:,} labels are unknown: {_wrong_column_question()}")
            in_order = tuple(sorted(found))
            encoded.append(shared.setdefault(in_order, in_order))
        return encoded, unknown

    def decode(self, chosen: Encoded) -> list:
        """Each row's label; or if the task is multi-label, its list of labels."""
        if self.multi_label:
            return [[self.classes[index] for index in row] for row in chosen]
        return [self.classes[index] for (index,) in chosen]

    def as_given(self, decoded: list) -> list:
        """Decoded rows as rows of 0 and 1, if that is how the user gave them. An unanswered row stays None."""
        if not self.matrix:
            return decoded
        return [None if row is None else [int(label in row) for label in self.classes] for row in decoded]


def _as_whole_number(label: Label) -> Label:
    """A command reads every label as a string, so a head that it trained calls the number 3 "3"."""
    if isinstance(label, str) and re.fullmatch(r"0|-?[1-9]\d*", label):
        return int(label)
    return label


def _usual_spelling(key: str, counts: Counter[Label]) -> Label:
    """The commonest spelling. A number that is written in several ways gets its plainest."""
    label, _ = counts.most_common(1)[0]
    if not isinstance(label, str):
        return label
    if len(counts) > 1 and NUMBER.fullmatch(key):
        return key
    return label.strip()


def _warn_of_odd_labels(spellings: Spellings, multi_label: bool) -> None:
    """Warn of signs that the column holds something other than one well-spelled label in each cell."""
    merged = [" = ".join(map(repr, counts)) for counts in spellings.values() if len(counts) > 1]
    if merged:
        warn(f"spellings of a label were merged: {some(merged)}")

    parts = {key: {part.strip() for part in re.split("[,;|]", key)} for key in spellings}
    joined = [key for key in spellings if parts[key] != {key} and parts[key] <= spellings.keys()]
    if joined:
        remedy = "separate labels by commas"
        if not multi_label:
            remedy += f", and use {argument('multi_label', True)}"
        warn(f"{joined[0]!r} is read as one label; if it is several, {remedy}")

    keys_by_stem = defaultdict(list)
    for key in spellings:
        stem = key if NUMBER.fullmatch(key) else re.sub(r"[ _-]+", " ", key.strip(".,;:!'\""))
        keys_by_stem[stem].append(key)
    close = [" and ".join(map(repr, keys)) for stem, keys in keys_by_stem.items() if stem and len(keys) > 1]
    if close:
        warn(f"labels that differ only in punctuation are kept apart: {some(close)}; if they are one, spell them alike")

    if len(spellings) > 20 and all(counts.total() == 1 for counts in spellings.values()):
        warn(f"each of the {len(spellings):,} labels has only one row: {_wrong_column_question()}")


def _wrong_column_question() -> str:
    return "is --label-column the right column?" if in_command.get() else "are these the labels?"
