"""Any number of labels per text, as in DocBERT: a sigmoid and a threshold for each."""

import copy
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..checkpoint.heads import Head
from ..data.labels import Encoded, to_matrix
from ..errors import MinibertError, argument, some, tell
from . import metrics
from .classification import Classification
from .task import Target

TUNINGS = ("tune", "per-label")
MIN_ROWS_TO_TUNE = 5  # a label with fewer dev rows takes the common threshold, since its own would be noise


class MultiLabel(Classification):
    usual_metric = "micro_f1"
    starts_at_prior = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.thresholds: list[float] = [0.5] * len(self.labels.classes)
        self.tuning: str | None = None  # in training, one of `TUNINGS`

    @property
    def head(self) -> Head:
        return Head(self.kind, self.names, multi_label=True)

    @property
    def head_step(self) -> float:
        """A label has no rivals here, so their number does not count. Chosen on Reuters' dev split."""
        return 6.4 if self.head.multi_label else super().head_step

    def log_odds(self, counts: np.ndarray, examples: int) -> Tensor:
        return torch.from_numpy((counts + 0.5) / (examples + 1)).logit()

    def target(self, true: tuple[int, ...], question: int) -> Target:
        present = to_matrix([true], len(self.weights))[0]
        return present.astype(np.float32), np.where(present, self.weights, 1.0)

    def losses(self, outputs: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, right, weights, reduction="none").mean(dim=1)

    def balanced(self, counts: np.ndarray, total: float) -> np.ndarray:
        # Against absent labels that count 1, a weight below 1 would keep a common label under the threshold.
        return np.sqrt(counts.max() / counts)

    def answer(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def certainty(self, scores: np.ndarray) -> np.ndarray:
        """That of its least sure yes or no."""
        return np.where(scores >= np.array(self.thresholds), scores, 1 - scores).min(axis=1)

    def choose(self, scores: np.ndarray) -> Encoded:
        return [tuple(np.flatnonzero(row).tolist()) for row in scores >= np.array(self.thresholds)]

    def evaluate(self, blocks: Iterable[np.ndarray], truth: metrics.Truth) -> dict[str, Any]:
        return metrics.multi_label_scores(truth, self.chosen(blocks), self.weights)

    def with_threshold(self, threshold: float | Mapping[Any, float] | None) -> Classification:
        if threshold is None:
            return self
        changed = copy.copy(self)
        changed.thresholds = list(self.thresholds)
        given = threshold if isinstance(threshold, Mapping) else dict.fromkeys(self.names, threshold)
        for label, value in given.items():
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
                raise MinibertError(f"{argument('threshold')} must be a number from 0 to 1, not {value!r}")
            changed.thresholds[self.labels.index(label)] = float(value)
        return changed

    def tuned(self, logits: np.ndarray, truth: metrics.Truth) -> Classification:
        if not (how := self.tuning):
            return self
        scores, width = self.scores(logits), logits.shape[1]
        matrix = to_matrix([tuple(label for label in row if label < width) for row in truth.rows], width)
        common, changed = metrics.best_threshold(matrix, scores), copy.copy(self)
        changed.thresholds = [
            metrics.best_threshold(true, score) if how == "per-label" and true.sum() >= MIN_ROWS_TO_TUNE else common
            for true, score in zip(matrix.T, scores.T, strict=True)
        ]
        return changed

    def finish(self, head: nn.Linear, quiet: bool) -> None:
        if self.tuning:
            chosen = [f"{name} {threshold:.3f}" for name, threshold in zip(self.names, self.thresholds, strict=True)]
            tell(f"thresholds chosen on dev: {some(chosen, 12)}", quiet)
        super().finish(head, quiet)
