"""All that differs between kinds of classification. Splits, saving, resuming and batching know only this class."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from ..data.labels import Encoded, Labels
from ..errors import MinibertError, argument, check_positive
from .metrics import Truth

Target = tuple[Any, Any]  # what is right, and how much it counts


@dataclass
class Task(ABC):
    labels: Labels
    usual_metric: ClassVar[str]  # what `score` gives
    starts_at_prior: ClassVar[bool] = False  # whether the output bias starts at the labels' log-odds, by default

    def __post_init__(self) -> None:
        self.weights = np.ones(len(self.labels.classes))  # how much each label counts in the loss
        self.thresholds: list[float] | None = None  # one per label, if any number of labels may be chosen

    # The network's side.

    @property
    def outputs(self) -> list[str]:
        """The names of the head's outputs."""
        return self.labels.names

    @property
    def questions(self) -> int:
        """How many times the network reads each text. An example's key is row × questions + question."""
        return 1

    def question_about(self, label: int) -> int:
        return 0

    def head_lr(self, lr: float, hidden_size: int) -> float:
        return lr

    def label_logits(self, outputs: Tensor) -> Tensor:  # [documents, outputs]
        """[documents, labels / questions]: side by side, a text's documents give a logit for each label."""
        return outputs

    @abstractmethod
    def prior_bias(self, counts: np.ndarray, examples: int) -> Tensor:
        """The output bias with which a model that has read nothing predicts each label's share of the data."""

    # Training.

    def count_examples(self, truth: Encoded) -> int:
        return len(truth) * self.questions

    def keys(self, rows: np.ndarray, truth: Encoded, rng: np.random.Generator) -> np.ndarray:
        """One epoch's examples."""
        return (rows[:, None] * self.questions + np.arange(self.questions)).ravel()

    @abstractmethod
    def target(self, true: tuple[int, ...], question: int) -> Target: ...

    @abstractmethod
    def losses(self, outputs: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        """[examples], each already weighted."""

    def weigh(self, given: str | Mapping[Any, float] | None, counts: np.ndarray) -> str:
        """Set the labels' weights. Returns the metric that counts labels as the loss then does."""
        for label, weight in given.items() if isinstance(given, Mapping) else ():
            check_positive("class_weights", weight)
            self.weights[self.labels.index(label)] = weight
        return self.usual_metric if given is None else f"weighted_{self.usual_metric}"

    # Answers. Logits and scores are [rows, labels].

    @abstractmethod
    def scores(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def choose(self, scores: np.ndarray) -> Encoded: ...

    @abstractmethod
    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> dict[str, Any]:
        """The metrics, from the logits of one block of rows after another."""

    def chosen(self, blocks: Iterable[np.ndarray]) -> Encoded:
        return [row for logits in blocks for row in self.choose(self.scores(logits))]

    def with_threshold(self, threshold: float | Mapping[Any, float] | None) -> "Task":
        if threshold is not None:
            raise MinibertError(f"{argument('threshold')} is for multi-label models, and this one picks the best label")
        return self

    def tuned(self, how: object, logits: np.ndarray, truth: Encoded) -> "Task":
        """With the thresholds that do best on these rows, if `how` asks for that."""
        return self
