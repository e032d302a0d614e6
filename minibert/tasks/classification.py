"""Fine-tuning as a task for the training loop: its examples and its loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.labels import Encoded, Labels, to_matrix
from ..engine.batches import window_table
from ..engine.task import Example
from ..errors import check_positive
from ..model.batch import Batch
from ..model.heads import ClassifierModel
from ..text.inputs import Inputs


class ClassificationTask:
    """An example's key is row × choices + label. There is one choice per label under AA and AWA, and otherwise one."""

    def __init__(
        self, inputs: Inputs, truth: Encoded, rows: np.ndarray, labels: Labels, negatives: int | None, weights: Any
    ) -> None:
        self.inputs, self.truth, self.rows, self.negatives = inputs, truth, rows, negatives
        self.classes = len(labels.classes)
        self.per_label = inputs.form.per_label
        self.independent = labels.multi_label and not self.per_label  # a sigmoid per label, in place of a softmax
        self.choices = self.classes if self.per_label else 1
        self.counts = np.bincount([label for row in rows for label in truth[row]], minlength=self.classes)
        self.weights = label_weights(weights, labels, self.counts)
        self.used_ids: np.ndarray | None = inputs.used_ids()
        if negatives is None:
            self.size = len(rows) * self.choices
        else:
            self.size = sum(min(self.classes, len(truth[row]) + negatives) for row in rows)

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        if self.negatives is None:
            return rng.permutation((self.rows[:, None] * self.choices + np.arange(self.choices)).ravel())
        keys = (row * self.choices + label for row in self.rows.tolist() for label in self._sample(row, rng))
        return rng.permutation(np.fromiter(keys, np.int64, self.size))

    def _sample(self, row: int, rng: np.random.Generator) -> list[int]:
        """A row's true labels, and wrong ones drawn afresh in each epoch."""
        true = self.truth[row]
        drawn = rng.choice(self.classes, min(self.classes, len(true) + (self.negatives or 0)), replace=False).tolist()
        return [*true, *[label for label in drawn if label not in true][: self.negatives]]

    def example(self, key: int, rng: np.random.Generator) -> Example:
        """The target is (what is right, how much it counts)."""
        row, label = divmod(key, self.choices)
        true, sequences = self.truth[row], self.inputs.sequences(row, label)
        if self.per_label:
            return Example(sequences, (int(label in true), self.weights[label] if label in true else 1.0))
        if self.independent:
            present = to_matrix([true], self.classes)[0]
            return Example(sequences, (present.astype(np.float32), np.where(present, self.weights, 1.0)))
        return Example(sequences, (true[0], self.weights[true[0]]))

    def targets(self, examples: list[Example]) -> list[Tensor]:
        right, weights = zip(*(example.target for example in examples), strict=True)
        windows = window_table([example.sequences for example in examples])
        return [windows, torch.from_numpy(np.array(right)), torch.from_numpy(np.array(weights, dtype=np.float32))]

    def loss(self, model: ClassifierModel, batch: Batch, targets: list[Tensor]) -> Tensor:
        windows, right, weights = targets
        logits = model(batch, windows).float()  # [examples, outputs]
        if self.independent:
            return F.binary_cross_entropy_with_logits(logits, right, weights, reduction="sum") / self.classes
        return (F.cross_entropy(logits, right, reduction="none") * weights).sum()

    def prior_bias(self) -> Tensor:
        """The output bias with which a model that has read nothing predicts each label's share of the data."""
        if self.per_label:
            return torch.tensor([self.size - self.counts.sum() + 0.5, self.counts.sum() + 0.5]).log()
        shares = torch.from_numpy((self.counts + 0.5) / (len(self.rows) + 1))
        return shares.logit() if self.independent else shares.log()


def label_weights(given: str | Mapping[Any, float] | None, labels: Labels, counts: np.ndarray) -> np.ndarray:
    """How much a true label counts in the loss. "balanced" gives rare labels more."""
    if given == "balanced" and labels.multi_label:
        # Against absent labels that count 1, a weight below 1 would keep a common label under the threshold.
        return np.sqrt(counts.max() / counts.clip(1))
    if given == "balanced":
        return counts.sum() / len(counts) / counts.clip(1)
    weights = np.ones(len(counts))
    for label, weight in given.items() if isinstance(given, Mapping) else ():
        check_positive(f"the weight of {label!r}", weight)
        weights[labels.index(label)] = weight
    return weights


def cut_dev(truth: Encoded, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and dev rows, with the labels in like proportions. Every label keeps a training row."""
    shuffled = np.random.default_rng([seed, 2]).permutation(len(truth))
    by_label = shuffled[np.argsort([truth[row][:1] or (-1,) for row in shuffled], axis=0, kind="stable")[:, 0]]
    is_dev = np.zeros(len(truth), dtype=bool)
    is_dev[by_label] = np.diff(np.floor(np.arange(len(truth) + 1) * share + 1e-9)) > 0
    trained = {label for row in np.flatnonzero(~is_dev) for label in truth[row]}
    for row in np.flatnonzero(is_dev):
        if not trained.issuperset(truth[row]):
            is_dev[row] = False
            trained.update(truth[row])
    return np.flatnonzero(~is_dev), np.flatnonzero(is_dev)
