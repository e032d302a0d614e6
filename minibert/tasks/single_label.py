"""One label per text: a softmax over the labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.labels import Encoded, to_matrix
from ..model.batch import send
from . import metrics
from .classification import Classification
from .splits import TokenizedSplit
from .task import Target


class SingleLabel(Classification):
    usual_metric = "accuracy"
    absent: tuple[int, ...] = ()  # in training, the labels that no row has: those of a kept head

    def learn(self, train: TokenizedSplit) -> str:
        self.absent = tuple(sorted(set(range(len(self.names))) - {label for (label,) in train.counted().rows}))
        return super().learn(train)

    def finish(self, head: nn.Linear, quiet: bool) -> None:
        self.absent = ()
        super().finish(head, quiet)

    def log_odds(self, counts: np.ndarray, examples: int) -> Tensor:
        return torch.from_numpy((counts + 0.5) / (examples + 1)).log()

    def target(self, true: tuple[int, ...], question: int) -> Target:
        return true[0], self.weights[true[0]]

    def losses(self, outputs: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        if self.absent:
            # Or every row would push these labels down, until they were forgotten. Now only a row that they win does.
            is_absent = send(torch.from_numpy(to_matrix([self.absent], outputs.shape[1])), outputs.device)
            outputs = outputs.masked_fill(is_absent & (outputs < outputs.gather(1, right[:, None])), -torch.inf)
        return F.cross_entropy(outputs, right, reduction="none") * weights

    def balanced(self, counts: np.ndarray, total: float) -> np.ndarray:
        return total / len(counts) / counts  # each label the same total

    @property
    def loss_metric(self) -> str:
        return "macro_recall" if self.class_weights == "balanced" else super().loss_metric

    def answer(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=1)

    def choose(self, scores: np.ndarray) -> Encoded:
        return [(label,) for label in scores.argmax(axis=1).tolist()]

    def evaluate(self, blocks: Iterable[np.ndarray], truth: metrics.Truth) -> dict[str, Any]:
        return metrics.single_label_scores(truth, self.chosen(blocks), self.weights)
