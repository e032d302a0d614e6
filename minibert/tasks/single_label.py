"""One label per text: a softmax over the labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.labels import Encoded
from . import metrics
from .classification import Classification
from .task import Target


class SingleLabel(Classification):
    usual_metric = "accuracy"

    def log_odds(self, counts: np.ndarray, examples: int) -> Tensor:
        return torch.from_numpy((counts + 0.5) / (examples + 1)).log()

    def target(self, true: tuple[int, ...], question: int) -> Target:
        return true[0], self.weights[true[0]]

    def losses(self, outputs: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        return F.cross_entropy(outputs, right, reduction="none") * weights

    def balanced(self, counts: np.ndarray, total: float) -> np.ndarray:
        return total / len(counts) / counts  # each label the same total

    @property
    def loss_metric(self) -> str:
        return "macro_recall" if self.class_weights == "balanced" else super().loss_metric

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return torch.from_numpy(logits).double().softmax(dim=1).numpy()

    def choose(self, scores: np.ndarray) -> Encoded:
        return [(label,) for label in scores.argmax(axis=1).tolist()]

    def evaluate(self, blocks: Iterable[np.ndarray], truth: metrics.Truth) -> dict[str, Any]:
        return metrics.single_label_scores(truth, self.chosen(blocks), self.weights)
