"""Logits to scores, scores to labels, labels to metrics. `predict` and `evaluate` both decide here."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .. import metrics
from ..data.labels import Encoded, Labels, to_matrix
from ..errors import MinibertError

TUNINGS = ("tune", "per-label")
MIN_ROWS_TO_TUNE = 5  # a label with fewer dev rows takes the common threshold, since its own would be noise


def check_threshold(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise MinibertError(f"a threshold must be a number from 0 to 1, not {value!r}")
    return float(value)


@dataclass(frozen=True)
class Decider:
    """Logits are [rows, labels]. Under AA and AWA each is one pair's logit for yes less its logit for no."""

    labels: Labels
    per_label: bool
    thresholds: list[float]  # one per label; used only by a multi-label model

    def with_threshold(self, threshold: float | Mapping[Any, float] | None) -> "Decider":
        if threshold is None:
            return self
        if not self.labels.multi_label:
            raise MinibertError("a threshold applies only to a multi-label model; this one picks the best label")
        thresholds = list(self.thresholds)
        given = threshold if isinstance(threshold, Mapping) else dict.fromkeys(self.labels.classes, threshold)
        for label, value in given.items():
            thresholds[self.labels.index(label)] = check_threshold(value)
        return replace(self, thresholds=thresholds)

    def tuned(self, logits: np.ndarray, truth: Encoded, per_label: bool) -> "Decider":
        scores = self.scores(logits)
        matrix = to_matrix([tuple(i for i in row if i < scores.shape[1]) for row in truth], scores.shape[1])
        common = metrics.best_threshold(matrix, scores)
        thresholds = [
            metrics.best_threshold(true, score) if per_label and true.sum() >= MIN_ROWS_TO_TUNE else common
            for true, score in zip(matrix.T, scores.T, strict=True)
        ]
        return replace(self, thresholds=thresholds)

    def scores(self, logits: np.ndarray) -> np.ndarray:
        x = torch.from_numpy(logits).double()
        if self.labels.multi_label:
            return x.sigmoid().numpy()
        # The pairs' probabilities of yes, scaled to sum to 1.
        return (torch.nn.functional.logsigmoid(x) if self.per_label else x).softmax(dim=1).numpy()

    def choose(self, scores: np.ndarray) -> np.ndarray:  # [rows, labels] of bool
        if self.labels.multi_label:
            return scores >= np.array(self.thresholds)
        return scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])

    def evaluate(self, logits: np.ndarray, truth: Encoded, unseen: list[str]) -> dict[str, Any]:
        """An unseen label gets a column in which nothing is ever chosen, so it counts as wrong."""
        names = self.labels.names + unseen
        matrix = to_matrix(truth, len(names))
        chosen = np.pad(self.choose(self.scores(logits)), ((0, 0), (0, len(unseen))))
        scores = metrics.text_scores(matrix, chosen, names, self.labels.multi_label)
        if self.per_label:
            scores |= metrics.pair_scores(matrix[:, : logits.shape[1]], logits > 0)
        return {**scores, "unseen_labels": unseen}
