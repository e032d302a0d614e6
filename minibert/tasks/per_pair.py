"""BERT4TC's AA and AWA: the network reads a text once with each label, and answers no or yes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..checkpoint.heads import Head
from ..data.labels import to_matrix
from . import metrics
from .classification import Classification
from .multi_label import MultiLabel
from .single_label import SingleLabel
from .splits import TokenizedSplit
from .task import Target


class PerPair(Classification):
    """How the network is asked and trained. The two classes at the end add how its answers become labels."""

    starts_at_prior = False

    @property
    def head(self) -> Head:
        return Head(self.kind, ["no", "yes"])

    @property
    def questions(self) -> int:
        return len(self.labels.classes)

    def question_about(self, label: int) -> int:
        return label

    def places_of(self, earlier: Any) -> list[int]:
        return [0, 1]

    def label_logits(self, outputs: Tensor) -> Tensor:
        return outputs.diff(dim=1)  # the logit for yes, less that for no

    def log_odds(self, counts: np.ndarray, examples: int) -> Tensor:
        return torch.tensor([examples - counts.sum() + 0.5, counts.sum() + 0.5]).log()

    def count_examples(self, split: TokenizedSplit) -> int:
        truth = split.counted().rows
        return sum(min(self.questions, len(true) + (self.negatives or self.questions)) for true in truth)

    def keys(self, split: TokenizedSplit, rng: np.random.Generator) -> np.ndarray:
        if self.negatives is None:
            return super().keys(split, rng)
        keys = []
        for row, true in zip(split.rows.tolist(), split.counted().rows, strict=True):
            drawn = rng.choice(self.questions, min(self.questions, len(true) + self.negatives), replace=False)
            wrong = [label for label in drawn.tolist() if label not in true][: self.negatives]
            keys += [row * self.questions + label for label in (*true, *wrong)]
        return np.array(keys)

    def target(self, true: tuple[int, ...], question: int) -> Target:
        return (1, self.weights[question]) if question in true else (0, 1.0)

    def losses(self, outputs: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        return F.cross_entropy(outputs, right, reduction="none") * weights

    def evaluate(self, blocks: Iterable[np.ndarray], truth: metrics.Truth) -> dict[str, Any]:
        logits = np.concatenate(list(blocks))
        is_true = to_matrix(truth.rows, len(truth.names))[:, : self.questions]
        scores = super().evaluate([logits], truth)  # type: ignore[safe-super]
        return scores | metrics.pair_scores(is_true, logits > 0, truth.weights)


class SingleLabelPerPair(PerPair, SingleLabel):
    @property
    def kept_together(self) -> int:
        """With two classes each text has a yes and a no, so neither the text nor the label alone tells the answer.

        In one update, what the two pairs share cancels. Apart, it is noise that can hold a short run at chance.
        """
        return 2 if self.questions == 2 else 1

    def answer(self, outputs: Tensor) -> Tensor:
        """The pairs' probabilities of yes, scaled to sum to 1."""
        return F.logsigmoid(outputs).softmax(dim=1)


class MultiLabelPerPair(PerPair, MultiLabel):
    """Each pair's probability of yes is held to its label's threshold."""
