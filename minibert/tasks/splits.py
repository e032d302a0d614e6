"""Texts and their targets made ready for a network: tokenized, and cut into train and dev."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.labels import Encoded
from ..errors import MinibertError, in_command, some, warn
from .metrics import Truth


class Targets(NamedTuple):
    rows: list[tuple]  # each row's labels as indices, or its number, or its words' tags
    is_given: list[bool]  # a row with no target is left out
    names: list[str]  # the task's, and then those in `unseen`
    unseen: list[str]  # labels that the model does not have


@dataclass(frozen=True)
class TokenizedSplit:
    inputs: Any  # what the task's `tokenize` gives
    targets: Targets  # for every row of `inputs`
    weights: np.ndarray  # likewise
    rows: np.ndarray  # those that count

    @staticmethod
    def prepare(inputs: Any, targets: Targets, name: str, weights: np.ndarray | None = None) -> "TokenizedSplit":
        counts = np.array(targets.is_given)
        if not counts.all():
            blank = np.flatnonzero(~counts).tolist()
            warn(f"{len(blank):,} {name} row(s) left out for a blank label, at index {some(blank)}")
        weights = np.ones(len(counts)) if weights is None else weights
        if not (counts := counts & (weights > 0)).any():
            raise MinibertError(f"none of the {name} rows has a label")
        if (empty := np.count_nonzero(counts & (inputs.first.lengths == 0))) and not in_command.get():
            warn(f"{empty:,} {name} row(s) have no text, and are kept")  # a command has named their lines
        return TokenizedSplit(inputs, targets, weights / weights[counts].mean(), np.flatnonzero(counts))

    @property
    def truth(self) -> list[tuple]:
        return self.targets.rows

    def only(self, positions: np.ndarray) -> "TokenizedSplit":
        return replace(self, rows=self.rows[positions])

    def counted(self) -> Truth:
        return Truth([self.truth[row] for row in self.rows.tolist()], self.targets.names, self.weights[self.rows])

    def contents(self) -> Iterator[bytes]:
        """Each counted row's tokens. Texts that the model cannot tell apart are equal here."""
        first, second = self.inputs.first, self.inputs.second
        return (first[row].tobytes() + (b"|" + second[row].tobytes() if len(second) else b"") for row in self.rows)

    def first_copies(self) -> np.ndarray:
        """For each counted row, the position of the first one with the same text."""
        _, firsts, kinds = np.unique(np.fromiter(map(hash, self.contents()), np.int64), True, True)
        return firsts[kinds]


def cut_dev(truth: Encoded, first_copies: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Which rows are dev, with the labels in like proportions. Every label keeps a training row.

    A text's copies go where its first one does, or dev would score what training has learned by heart.
    """
    firsts = np.unique(first_copies)
    shuffled = firsts[np.random.default_rng([seed, 2]).permutation(len(firsts))]
    by_label = shuffled[np.argsort([truth[row][0] if truth[row] else -1 for row in shuffled], kind="stable")]
    is_dev = np.zeros(len(truth), dtype=bool)
    is_dev[by_label] = np.diff(np.floor(np.arange(len(firsts) + 1) * share + 1e-9)) > 0
    trained = {label for row in np.flatnonzero(~is_dev[first_copies]) for label in truth[row]}
    for row in np.flatnonzero(is_dev[first_copies]):
        if not trained.issuperset(truth[row]):
            is_dev[first_copies[row]] = False
            trained.update(truth[row])
    return is_dev[first_copies]
