"""Any number of labels per text, as in DocBERT: a sigmoid and a threshold for each."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..checkpoint.config import Head
from ..data.arrays import column_names
from ..data.labels import Encoded, to_matrix
from ..errors import MinibertError, argument, warn
from .classification import Classification, LabelObjective, Threshold
from .metrics import multi_label_scores
from .task import Scores
from .tokenized import TokenizedSplit, Truth


class MultiLabel(Classification):
    usual_metric = "micro_f1"
    thresholds: list[float]

    @property
    def head(self) -> Head:
        return Head(self.kind, self.names, multi_label=True)

    def with_threshold(self, threshold: Threshold) -> Classification:
        if threshold is None:
            return self
        given = threshold if isinstance(threshold, Mapping) else dict.fromkeys(self.names, threshold)
        thresholds = list(self.thresholds)
        for label, value in given.items():
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
                raise MinibertError(f"{argument('threshold')} must be a number from 0 to 1, not {value!r}")
            thresholds[self.labels.index(label)] = float(value)
        return replace(self, thresholds=thresholds)

    def objective(self, split: TokenizedSplit) -> LabelObjective:
        return BinaryCrossEntropy(self, split)

    def balanced_weights(self, counts: np.ndarray, total: float) -> np.ndarray:
        # An absent label counts 1, so a weight below 1 would keep a common label under its threshold.
        return np.sqrt(counts.max() / counts)

    def weighted_metric(self, is_balanced: bool) -> str:
        return "weighted_micro_f1"

    def calibration_loss(self, logits: np.ndarray, is_true: np.ndarray) -> np.ndarray:
        yes = is_true.sum()
        no = is_true.size - yes
        targets = np.where(is_true, (yes + 1) / (yes + 2), 1 / (no + 2))
        log_yes = np.log(self.scores(logits).clip(min=1e-300))
        log_no = np.log(self.scores(-logits).clip(min=1e-300))
        return -(targets * log_yes + (1 - targets) * log_no).sum(axis=1)

    def answer(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def choose(self, scores: np.ndarray) -> Encoded:
        return [tuple(np.flatnonzero(row).tolist()) for row in scores >= np.array(self.thresholds)]

    def certainty(self, scores: np.ndarray) -> np.ndarray:
        """A row is as certain as the least sure of its answers, yes or no."""
        return np.where(scores >= np.array(self.thresholds), scores, 1 - scores).min(axis=1)

    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> Scores:
        return multi_label_scores(truth, self.predicted(blocks))

    def warn_if_poor(self, scores: Scores, truth: Truth) -> None:
        rows, unanswered = scores["rows"], scores["without_label"]
        unlabelled = truth.rows.count(())
        if unanswered - unlabelled < max(1, (rows - unlabelled) / 2):
            super().warn_if_poor(scores, truth)
            return
        warn(
            f"the model finds no label for {unanswered:,} of {rows:,} texts, where only {unlabelled:,} have none: "
            f"try more {argument('epochs')}, or {argument('threshold', 'tune')}"
        )

    def describe_kept(self) -> str:
        is_tuned = set(self.thresholds) != {0.5}
        return super().describe_kept() + (" and their thresholds" if is_tuned else "")

    def unknown_labels(self, is_absent: np.ndarray, labels: Any) -> list[int]:
        """A label that no row has is unknown, unless a table says no to it in a column of its own."""
        columns = len(column_names(labels) or self.names) if self.labels.matrix else 0  # The table's come first.
        return [label for label in np.flatnonzero(is_absent).tolist() if label >= columns]


class BinaryCrossEntropy(LabelObjective):
    starts_at_prior = True
    head_step = 6.4  # A label has no rivals here, so their number does not count. It was chosen on Reuters' dev split.

    def prior_log_odds(self, counts: np.ndarray) -> Tensor:
        return torch.from_numpy((counts + 0.5) / (self.size + 1)).logit()

    def target(self, encoded: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:  # each [labels]
        is_present = to_matrix([encoded], len(self.task.names))[0]
        weights = np.where(is_present, 1.0 if self.class_weights is None else self.class_weights, 1.0)
        return is_present.astype(np.float32), weights

    def row_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:  # each [rows, labels]
        return F.binary_cross_entropy_with_logits(outputs, targets, weights, reduction="none").mean(dim=1)
