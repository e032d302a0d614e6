"""Labelled texts made ready for a network: tokenized, cut into train and dev, and served as examples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.labels import Encoded, Labels, label_key
from ..data.tables import Split
from ..errors import MinibertError, in_command, some, warn
from ..fast.batching import pack
from ..model.batch import send
from ..text.inputs import Inputs
from ..training.examples import Example
from .metrics import Truth
from .task import Target, Task


@dataclass(frozen=True)
class TokenizedSplit:
    inputs: Inputs
    truth: Encoded  # for every row of `inputs`
    weights: np.ndarray  # likewise
    unseen: list[str]  # labels that the model does not have
    rows: np.ndarray  # those that count

    @staticmethod
    def prepare(
        split: Split, labels: Labels, tokenize: Callable[[list], Inputs], name: str, weights: np.ndarray | None = None
    ) -> "TokenizedSplit":
        truth, unseen = labels.encode(split.labels)
        counts = np.array([labels.multi_label or bool(row) for row in truth])
        if not counts.all():
            blank = np.flatnonzero(~counts).tolist()
            warn(f"{len(blank):,} {name} row(s) left out for a blank label, at index {some(blank)}")
        weights = np.ones(len(truth)) if weights is None else weights
        if not (counts := counts & (weights > 0)).any():
            raise MinibertError(f"none of the {name} rows has a label")
        if unseen:
            message = f"the {name} rows have labels that the training data lack ({some(list(map(repr, unseen)))})"
            if not any(index < len(labels.classes) for row in truth for index in row):
                guess = ": they look unlabelled, so use predict" * (list(map(label_key, unseen)) == ["-1"])
                raise MinibertError(f"{message}, and none that they have ({some(labels.names)}){guess}")
            warn(f"{message}; those count as wrong")
        inputs = tokenize(split.texts)
        if (empty := np.count_nonzero(counts & (inputs.first.lengths == 0))) and not in_command.get():
            warn(f"{empty:,} {name} row(s) have no text, and are kept")  # a command has named their lines
        return TokenizedSplit(inputs, truth, weights / weights[counts].mean(), unseen, np.flatnonzero(counts))

    def only(self, positions: np.ndarray) -> "TokenizedSplit":
        return replace(self, rows=self.rows[positions])

    def counted(self, labels: Labels) -> Truth:
        truth = [self.truth[row] for row in self.rows.tolist()]
        return Truth(truth, labels.names + self.unseen, self.weights[self.rows])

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


class LabelledExamples:
    """A split as a run's examples."""

    def __init__(self, split: TokenizedSplit, task: Task) -> None:
        self.split, self.task = split, task
        self.truth = split.counted(task.labels).rows
        self.size = task.count_examples(self.truth)
        self.used_ids: np.ndarray | None = split.inputs.used_ids()

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.task.keys(self.split.rows, self.truth, rng))

    def example(self, key: int, rng: np.random.Generator) -> Example:
        row, question = divmod(key, self.task.questions)
        return Example(self.split.inputs.sequences(row, question), self.target(row, question))

    def target(self, row: int, question: int) -> Target:
        right, weight = self.task.target(self.split.truth[row], question)
        return right, weight * self.split.weights[row]

    def loss(self, model: Any, examples: list[Example]) -> Tensor:
        batch, windows = pack([example.sequences for example in examples], next(model.parameters()).device)
        return self.mean_loss(model(batch, windows), [example.target for example in examples])

    def mean_loss(self, outputs: Tensor, targets: list[Target]) -> Tensor:  # outputs: [examples, outputs]
        right, weights = zip(*targets, strict=True)
        tensors = torch.from_numpy(np.array(right)), torch.from_numpy(np.array(weights, dtype=np.float32))
        return self.task.losses(outputs.float(), *(send(tensor, outputs.device) for tensor in tensors)).mean()
