"""Rows made ready for a network: their texts as token ids, and their targets as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import MinibertError, argument, in_command, some, warn
from ..text.inputs import InputFormat, Inputs


class Targets(NamedTuple):
    rows: list[tuple]  # each row's labels as indices, or its number, or its words' tags
    is_given: list[bool]  # A row with no target is left out.
    names: list[str]  # the task's, and then those in `unseen`
    unseen: list[str]  # labels that the model does not have

    def aligned(self, inputs: Inputs) -> "Targets":
        """The targets for the texts as they were tokenized. Those for whole texts do not depend on that."""
        return self


class Truth(NamedTuple):
    """What a metric compares the model's answers with."""

    rows: list[tuple]
    names: list[str]  # The model's labels come first. The others are never chosen, and so count as wrong.
    weights: np.ndarray  # [rows]
    label_weights: np.ndarray | None = None  # [the model's labels], in training with class weights
    split: "TokenizedSplit | None" = None  # that the rows are from, for a metric that needs their texts


@dataclass(frozen=True)
class TokenizedSplit:
    inputs: Inputs
    targets: Targets  # for every row of `inputs`
    weights: np.ndarray  # for every row of `inputs`
    indices: np.ndarray  # of the rows that belong to this split; train and dev may share their `inputs`

    @staticmethod
    def of(inputs: Inputs, targets: Targets, name: str, weights: np.ndarray | None = None) -> "TokenizedSplit":
        """The rows that have a target and a weight. `name` is the split's, for messages."""
        targets = targets.aligned(inputs)
        is_given = np.array(targets.is_given)
        if not is_given.all():
            blank = np.flatnonzero(~is_given).tolist()
            warn(f"{len(blank):,} {name} row(s) left out for a blank label, at index {some(blank)}")
        if weights is None:
            weights = np.ones(len(is_given))
        rows = np.flatnonzero(is_given & (weights > 0))
        if len(rows) == 0:
            raise MinibertError(f"none of the {name} rows has a label")
        empty = np.count_nonzero(inputs.first.lengths[rows] == 0)
        if empty and not in_command.get():  # A command has named their lines already.
            warn(f"{empty:,} {name} row(s) have no text, and are kept")
        return TokenizedSplit(inputs, targets, weights / weights[rows].mean(), rows)

    def only(self, is_kept: np.ndarray) -> "TokenizedSplit":
        return replace(self, indices=self.indices[is_kept])

    def truth(self) -> Truth:
        targets = [self.targets.rows[row] for row in self.indices.tolist()]
        return Truth(targets, self.targets.names, self.weights[self.indices], split=self)

    def text_hashes(self) -> np.ndarray:  # [rows]
        """A number for each row's tokens. Texts that the model cannot tell apart get the same."""
        return np.fromiter((hash(self.inputs.identity(row)) for row in self.indices), np.int64)

    def arrays(self) -> list[np.ndarray]:
        """The rows and all that was made of them, by which a resumed run knows its data."""
        targets = np.array([number for target in self.targets.rows for number in (*target, -1)])
        return [self.indices, targets, *self.inputs.arrays()]


def describe_counts(labels: np.ndarray, names: Sequence[str]) -> str:
    """Such as "3 (pos 120, neg 80, mixed 7)", from every occurrence of a label."""
    counts = np.bincount(labels, minlength=len(names))
    commonest_first = [f"{names[index]} {counts[index]:,}" for index in np.argsort(-counts, kind="stable")]
    return f"{len(names):,} ({some(commonest_first, 12)})"


def warn_of_unseen(split: str, rows: list[tuple], known: list[str], unseen: list[str], guess: str = "") -> None:
    """Warn of labels that the model lacks. If the rows have no others, refuse them, with a `guess` at the cause."""
    if not unseen:
        return
    message = f"the {split} rows have labels that the training data lack ({some(list(map(repr, unseen)))})"
    if not any(label < len(known) for row in rows for label in row):
        raise MinibertError(f"{message}, and none that they have ({some(known)}){guess}")
    warn(f"{message}; those count as wrong")


def warn_of_truncation(cut: int, rows: int, form: InputFormat) -> None:
    if not cut:
        return
    share = f"{cut:,} of {rows:,} texts ({percent(cut / rows)})"
    if form.long != "windows":
        remedy = f"a model trained with {argument('long', 'windows')} reads them whole"
        warn(f"{share} were cut to {form.max_length} tokens: {remedy}")
        return
    remedy = f"raise {argument('max_windows')}"
    if form.pairs:
        remedy += "; or they have a long second text, which is cut and gets no windows"
    warn(f"{share} are longer than {form.max_windows} windows, and were read with gaps: {remedy}")


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"
