"""BERT4TC's AA and AWA: the network reads a text once with each label, and answers no or yes."""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..checkpoint.config import Head
from ..data.labels import to_matrix
from ..fast.acceleration import Hints
from ..inference import run_batched
from ..model.heads import FineTunedModel
from ..runtime import Runtime
from ..text.inputs import Inputs
from ..training.examples import Example
from .classification import Classification, LabelObjective
from .metrics import pair_scores
from .multi_label import MultiLabel
from .single_label import SingleLabel
from .task import Scores, Task
from .tokenized import TokenizedSplit, Truth

NO, YES = 0, 1


class PerPair(Classification):
    """How the network is asked. The two classes after it add how its answers become labels."""

    is_per_pair = True
    has_output_per_label = False

    @property
    def head(self) -> Head:
        return Head(self.kind, ["no", "yes"])

    def objective(self, split: TokenizedSplit) -> LabelObjective:
        return PairCrossEntropy(self, split)

    def run(
        self, network: FineTunedModel, runtime: Runtime, hints: Hints | None, inputs: Inputs, rows: list[int]
    ) -> np.ndarray:  # [rows × labels, 2]
        pairs = (inputs.sequences(row, label) for row in rows for label in range(len(self.words)))
        return run_batched(network, runtime, hints, pairs, lambda fast, batch, windows: fast(batch, windows))

    def as_logits(self, outputs: np.ndarray) -> np.ndarray:  # [rows, labels]
        return (outputs[:, YES] - outputs[:, NO]).reshape(-1, len(self.words))

    def auxiliary_for(self, label: int) -> int:
        return label

    def logit_of(self, outputs: Tensor, label: int) -> Tensor:
        return outputs[:, YES] - outputs[:, NO]

    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> Scores:
        logits = np.concatenate(list(blocks))
        is_true = to_matrix(truth.rows, len(truth.names))[:, : len(self.words)]
        per_text = super().evaluate([logits], truth)  # type: ignore[safe-super]
        return per_text | pair_scores(is_true, logits > 0, truth.weights)

    def places_of(self, earlier: Task) -> list[int]:
        return [NO, YES]


class SingleLabelPerPair(PerPair, SingleLabel):
    def answer(self, logits: Tensor) -> Tensor:
        """The pairs' probabilities of yes, scaled to sum to 1."""
        return F.logsigmoid(logits).softmax(dim=1)


class MultiLabelPerPair(PerPair, MultiLabel):
    """Each pair's probability of yes is held to its label's threshold."""


class PairCrossEntropy(LabelObjective):
    """An example is one (text, label) pair, and its key is `row * labels + label`."""

    @property
    def labels(self) -> int:
        return len(self.task.words)

    @property
    def size(self) -> int:
        return sum(self._pairs_for(true) for true in self.split.truth().rows)

    @property
    def kept_together(self) -> int:
        """How many pairs in a row stay side by side when an epoch is shuffled.

        With two classes each text has a yes and a no, so neither the text nor the label alone tells the answer.
        In one update, what the two pairs share cancels. Apart, it is noise that can hold a short run at chance.
        """
        return 2 if self.labels == 2 and not self.task.labels.multi_label else 1

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        keys = self._all_pairs(self.split.indices) if self.options.negatives is None else self._sampled_pairs(rng)
        return rng.permutation(keys.reshape(-1, self.kept_together)).ravel()

    def example(self, key: int, rng: np.random.Generator) -> Example:
        row, label = divmod(key, self.labels)
        return Example(self.split.inputs.sequences(row, label), self._pair_target(self.split, key))

    def prior_log_odds(self, counts: np.ndarray) -> Tensor:
        yes = counts.sum()
        return torch.tensor([self.size - yes + 0.5, yes + 0.5]).log()

    def target(self, encoded: tuple[tuple[int, ...], int]) -> tuple[int, float]:
        true, label = encoded
        return (YES, self.weight_of(label)) if label in true else (NO, 1.0)

    def row_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:  # outputs: [pairs, 2]
        return F.cross_entropy(outputs, targets, reduction="none") * weights

    def dev_loss(self, dev: TokenizedSplit, outputs: np.ndarray) -> float:
        has_loss = self._has_known_labels(dev)
        if not has_loss.any():
            return 0.0
        keys = self._all_pairs(dev.indices[has_loss]).tolist()
        targets, weights = zip(*(self._pair_target(dev, key) for key in keys), strict=True)
        return float(
            self.row_losses_from_host(torch.from_numpy(outputs[has_loss.repeat(self.labels)]), targets, weights).mean()
        )

    def _pair_target(self, split: TokenizedSplit, key: int) -> tuple[int, float]:
        row, label = divmod(key, self.labels)
        answer, weight = self.target((split.targets.rows[row], label))
        return answer, weight * split.weights[row]

    def _pairs_for(self, true: tuple[int, ...]) -> int:
        negatives = self.options.negatives or self.labels
        return min(self.labels, len(true) + negatives)

    def _all_pairs(self, rows: np.ndarray) -> np.ndarray:
        return (rows[:, None] * self.labels + np.arange(self.labels)).ravel()

    def _sampled_pairs(self, rng: np.random.Generator) -> np.ndarray:
        """Each text with its true labels, and with some wrong ones that are drawn afresh."""
        keys = []
        for row, true in zip(self.split.indices.tolist(), self.split.truth().rows, strict=True):
            drawn = rng.choice(self.labels, self._pairs_for(true), replace=False).tolist()
            wrong = [label for label in drawn if label not in true][: self.options.negatives]
            keys += [row * self.labels + label for label in (*true, *wrong)]
        return np.array(keys)
