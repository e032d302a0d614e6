"""One label per text: a softmax over the labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.labels import Encoded
from ..errors import argument, warn
from ..model.batch import send
from .classification import Classification, ClassifierOptions, LabelObjective
from .metrics import single_label_scores
from .task import Scores
from .tokenized import TokenizedSplit, Truth


class SingleLabel(Classification):
    usual_metric = "accuracy"

    def objective(self, split: TokenizedSplit) -> LabelObjective:
        return CrossEntropy(self, split)

    def balanced_weights(self, counts: np.ndarray, total: float) -> np.ndarray:
        return total / len(counts) / counts  # Each label then has the same total.

    def weighted_metric(self, is_balanced: bool) -> str:
        return "macro_recall" if is_balanced else "weighted_accuracy"

    def calibration_loss(self, logits: np.ndarray, is_true: np.ndarray) -> np.ndarray:
        rows, labels = is_true.sum(), is_true.shape[1]
        targets = np.where(is_true, (rows + 1) / (rows + 2), 1 / (rows + 2) / (labels - 1))
        targets *= is_true.any(axis=1, keepdims=True)  # A row whose label the model lacks says nothing.
        return -(targets * np.log(self.scores(logits).clip(min=1e-300))).sum(axis=1)

    def answer(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=1)

    def choose(self, scores: np.ndarray) -> Encoded:
        return [(label,) for label in scores.argmax(axis=1).tolist()]

    def certainty(self, scores: np.ndarray) -> np.ndarray:
        return scores.max(axis=1)

    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> Scores:
        return single_label_scores(truth, self.predicted(blocks))

    def warn_if_poor(self, scores: Scores, truth: Truth) -> None:
        if not warn_if_one_class(scores):
            super().warn_if_poor(scores, truth)


def warn_if_one_class(scores: Scores) -> bool:
    """Warn of a model that gives every text, or every word, the same label. Returns whether it does."""
    present = {name: each for name, each in scores["per_label"].items() if each["support"]}
    total = sum(each["support"] for each in present.values())
    for name, each in present.items():
        is_always_predicted = each["recall"] == 1 and each["precision"] == each["support"] / total
        if is_always_predicted and len(present) > 1:
            warn(
                f"the model always predicts one class, {name!r}: its accuracy is {scores['accuracy']:.3f}, and the "
                f"majority baseline {scores['majority_baseline']:.3f}; "
                f"try another {argument('lr')}, or more {argument('epochs')}"
            )
            return True
    return False


@dataclass(frozen=True)
class CrossEntropy(LabelObjective):
    is_absent: Tensor | None = None  # [labels], if a kept head has labels that no training row has

    def for_training(self, options: ClassifierOptions) -> "CrossEntropy":
        is_absent = torch.ones(len(self.task.names), dtype=torch.bool, device="cpu")
        is_absent[[label for (label,) in set(self.split.truth().rows)]] = False
        return replace(super().for_training(options), is_absent=is_absent if is_absent.any() else None)

    def prior_log_odds(self, counts: np.ndarray) -> Tensor:
        return torch.from_numpy((counts + 0.5) / (self.size + 1)).log()

    def target(self, encoded: tuple[int]) -> tuple[int, float]:
        (label,) = encoded
        return label, self.weight_of(label)

    def row_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:  # outputs: [rows, labels]
        if self.is_absent is not None:
            # Every row would push the absent labels down until they were forgotten, so only a row that they win may.
            is_losing = outputs < outputs.gather(1, targets[:, None])
            outputs = outputs.masked_fill(send(self.is_absent, outputs.device) & is_losing, -torch.inf)
        return F.cross_entropy(outputs, targets, reduction="none") * weights
