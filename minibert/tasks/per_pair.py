"""BERT4TC's AA and AWA: the network reads a text once with each label, and answers no or yes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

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
from ..text.inputs import InputFormat, Inputs
from ..text.tokenizer import Tokenizer
from ..training.examples import Example
from .classification import Classification, LabelObjective
from .metrics import pair_scores
from .multi_label import MultiLabel
from .single_label import SingleLabel
from .task import Scores, Task, Vectors
from .tokenized import TokenizedSplit, Truth

NO, YES = 0, 1
UPDATE_NEGATIVES = 5  # wrong labels with which a text is read, for a summary or an update


@dataclass(frozen=True)
class PerPair(Classification):
    """How the network is asked. The two classes after it add how its answers become labels.

    An update that lacks the earlier texts cannot teach the network to say no to them with a new label's words. So such
    a label is `added`: it has an output of its own, which is taken from the reading with an old label's words.
    """

    is_per_pair = True
    answer_name = "log_odds"

    added: tuple[str, ...] = ()

    @property
    def head(self) -> Head:
        return Head(self.kind, ["no", "yes", *self.added])

    def objective(self, split: TokenizedSplit) -> LabelObjective:
        return PairCrossEntropy(self, split)

    def run(
        self, network: FineTunedModel, runtime: Runtime, hints: Hints | None, inputs: Inputs, rows: list[int]
    ) -> np.ndarray:  # [rows × labels, outputs]
        readings = [self.auxiliary_for(label) for label in range(len(self.words))]
        pairs = (inputs.sequences(row, reading) for row in rows for reading in readings)
        return run_batched(network, runtime, hints, pairs, lambda fast, batch, windows: fast(batch, windows))

    def as_logits(self, outputs: np.ndarray) -> np.ndarray:  # [rows, labels]
        logits = _answer_logits(torch.from_numpy(outputs)).numpy()
        labels = range(len(self.words))
        by_label = logits.reshape(-1, len(labels), logits.shape[1])  # [rows, labels, answers]
        return by_label[:, labels, [self.answer_for(label) for label in labels]]

    def answer_for(self, label: int) -> int:
        """Which of a reading's answers is this label's: the first, unless it is added."""
        if not self.added or self.names[label] not in self.added:
            return 0
        return 1 + self.added.index(self.names[label])

    def auxiliary_for(self, label: int) -> int:
        if self.answer_for(label) == 0:
            return label
        return self.names.index(min(set(self.names) - set(self.added)))  # It is the same in any order of the labels.

    def logit_of(self, outputs: Tensor, label: int) -> Tensor:
        return _answer_logits(outputs)[:, self.answer_for(label)]

    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> Scores:
        logits = np.concatenate(list(blocks))
        is_true = to_matrix(truth.rows, len(truth.names))[:, : len(self.words)]
        per_text = super().evaluate([logits], truth)  # type: ignore[safe-super]
        return per_text | pair_scores(is_true, logits > 0, truth.weights)

    def places_of(self, earlier: Task) -> list[int]:
        return list(range(len(earlier.head.outputs)))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"added_labels": self.added} if self.added else super().settings()

    def auxiliary_ids(self, form: InputFormat, tokenizer: Tokenizer) -> list[list[int]]:
        sentences = form.auxiliary_ids(tokenizer, self.words)
        return [sentences[self.auxiliary_for(label)] for label in range(len(self.words))]

    def graph_output(self, outputs: Tensor) -> Tensor:
        """A row of the graph is one reading, so it is the script that puts a text's readings together."""
        return _answer_logits(outputs)

    def serving_settings(self) -> dict[str, object]:
        return super().serving_settings() | {"columns": [self.answer_for(label) for label in range(len(self.words))]}


class SingleLabelPerPair(PerPair, SingleLabel):
    def answer(self, logits: Tensor) -> Tensor:
        """The pairs' probabilities of yes, scaled to sum to 1."""
        return F.logsigmoid(logits).softmax(dim=1)


class MultiLabelPerPair(PerPair, MultiLabel):  # type: ignore[misc]
    """Each pair's probability of yes is held to its label's threshold."""


class PairCrossEntropy(LabelObjective):
    """An example is one (text, label) pair, and its key is `row * labels + label`."""

    update_weight = 0.15  # Few pairs say yes, so the old labels are more easily upset.

    task: PerPair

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
        return Example(
            self.split.inputs.sequences(row, self.task.auxiliary_for(label)), self._pair_target(self.split, key)
        )

    def prior_log_odds(self, counts: np.ndarray) -> Tensor:
        yes = counts.sum()
        return F.pad(torch.tensor([self.size - yes + 0.5, yes + 0.5]).log(), (0, len(self.task.added)))

    def target(self, encoded: tuple[tuple[int, ...], int]) -> tuple[np.ndarray, np.ndarray]:  # each [answers]
        """The added labels' outputs learn from every reading of a text."""
        true, label = encoded
        answered = [label, *map(self.task.labels.index, self.task.added)]
        targets = np.array([each in true for each in answered], dtype=np.float32)
        weights = np.array([self.weight_of(each) if each in true else 1.0 for each in answered])
        if self.task.answer_for(label):  # It was read with another label's words, so their yes or no is not its own.
            weights[0] = 0
        return targets, weights

    def row_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:  # outputs: [pairs, outputs]
        # This is the cross-entropy of a softmax over no and yes.
        return F.binary_cross_entropy_with_logits(_answer_logits(outputs), targets, weights, reduction="none").sum(1)

    def for_update(self, earlier: Classification) -> "PairCrossEntropy":
        old = set(self.task.kept_labels(earlier))
        new = [name for label, name in enumerate(self.task.names) if label not in old]
        return replace(self, task=replace(self.task, added=(*self.task.added, *new)))

    def vectors(self, headless: FineTunedModel, runtime: Runtime, unknown: list[int]) -> Vectors:
        """One for each pair. They are grouped by the text's first label, and by whether the answer is yes."""
        rng = np.random.default_rng(0)
        keys = replace(self, options=replace(self.options, negatives=UPDATE_NEGATIVES))._sampled_pairs(rng)
        examples = [self.example(key, rng) for key in keys.tolist()]
        pairs = (example.sequences for example in examples)
        inputs = run_batched(headless, runtime, None, pairs, lambda fast, batch, windows: fast(batch, windows))
        targets, weights = map(np.array, zip(*(example.target for example in examples), strict=True))

        rows, labels = np.divmod(keys, self.labels)
        weights[np.isin(labels, unknown), 0] = 0
        if targets[:, 1:].any():  # Rows that are picked for a new label would tilt the old ones' answers.
            weights[:, 0] = 0
        weights[:, [answer for answer in map(self.task.answer_for, unknown) if answer]] = 0
        first_labels = np.array([min(self.split.targets.rows[row], default=self.labels) for row in rows])
        return Vectors(inputs, targets, weights, 2 * first_labels + targets[:, 0].astype(int))

    def as_targets(self, outputs: Tensor) -> Tensor:
        return _answer_logits(outputs).sigmoid()

    def dev_loss(self, dev: TokenizedSplit, outputs: np.ndarray) -> float:
        has_loss = self._has_known_labels(dev)
        if not has_loss.any():
            return 0.0
        keys = self._all_pairs(dev.indices[has_loss]).tolist()
        targets, weights = zip(*(self._pair_target(dev, key) for key in keys), strict=True)
        return float(
            self.row_losses_from_host(torch.from_numpy(outputs[has_loss.repeat(self.labels)]), targets, weights).mean()
        )

    def _pair_target(self, split: TokenizedSplit, key: int) -> tuple[np.ndarray, np.ndarray]:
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


def _answer_logits(outputs: Tensor) -> Tensor:  # [pairs, answers]
    """A reading's answers: the log-odds of yes, and then those of each added label."""
    log_odds = outputs[:, YES] - outputs[:, NO]
    return torch.cat([log_odds[:, None], outputs[:, YES + 1 :]], dim=1)
