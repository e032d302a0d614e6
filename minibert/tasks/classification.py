"""What the kinds of classification share: named labels, with their words, weights and order."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ..data.arrays import as_list, as_split, column_names
from ..data.labels import Encoded, Labels, is_matrix, label_key, labels_of
from ..data.tables import Split
from ..errors import MinibertError, argument, check_positive
from ..text.inputs import InputFormat, Inputs
from ..text.wordpiece import Tokenizer
from .metrics import Truth
from .splits import Targets, TokenizedSplit
from .summaries import describe_counts, warn_of_collapse, warn_of_unseen
from .task import Task


@dataclass(eq=False)
class Classification(Task):
    kind = "classify"
    starts_at_prior: ClassVar[bool] = False  # the default of `prior_bias`

    labels: Labels
    # For training only:
    class_weights: str | Mapping[Any, float] | None = None
    prior_bias: bool | None = None  # whether the output bias starts at the labels' log-odds
    negatives: int | None = None  # under AA and AWA, the wrong labels per text and epoch; None for all
    order: list[Any] | None = None  # that the labels are to have afterwards

    def __post_init__(self) -> None:
        self.words = [name.replace("_", " ") for name in self.labels.names]  # for auxiliary sentences
        self.weights = np.ones(len(self.labels.classes))  # how much each label counts in the loss
        self.thresholds: list[float] | None = None  # one per label, if any number of labels may be chosen

    @property
    def names(self) -> list[str]:
        return self.labels.names

    def question_about(self, label: int) -> int:
        return 0

    def label_logits(self, outputs: Tensor) -> Tensor:  # [documents, outputs]
        """[documents, labels / questions]: side by side, a text's documents give a logit for each label."""
        return outputs

    def as_logits(self, outputs: np.ndarray) -> np.ndarray:
        return self.label_logits(torch.from_numpy(outputs)).reshape(-1, len(self.words)).numpy()

    # The data.

    def as_split(self, texts: Any, targets: Any) -> Split:
        return as_split(texts, targets, self.labels)

    def tokenize(self, texts: Sequence[Any], form: InputFormat, tokenizer: Tokenizer) -> Inputs:
        return Inputs(texts, form, tokenizer, self.words)

    def encode(self, targets: Sequence[Any], split: str) -> Targets:
        rows, unseen = self.labels.encode(targets)
        warn_of_unseen(split, rows, self.names, unseen, look_unlabelled=list(map(label_key, unseen)) == ["-1"])
        return Targets(rows, [self.labels.multi_label or bool(row) for row in rows], self.names + unseen, unseen)

    def labels_in(self, true: tuple) -> tuple[int, ...]:
        return true

    def knows(self, targets: Any) -> bool:
        rows = as_list(targets, "labels")
        if self.labels.multi_label and rows and is_matrix(rows):
            if self.labels.columns and not column_names(targets):  # only its width can say what it holds
                return len(rows[0]) == len(self.names)
            found: Iterable[Any] = column_names(targets) or range(len(rows[0]))
        else:
            found = (label for row in rows for label in labels_of(row, self.labels.multi_label or not np.isscalar(row)))
        return not set(map(label_key, self.names)).isdisjoint(map(label_key, found))

    def places_of(self, earlier: Any) -> list[int]:
        return list(map(self.labels.index, earlier.names))

    def with_words(self, given: Mapping[Any, str] | None) -> "Classification":
        if given is not None and not isinstance(given, Mapping):
            raise MinibertError("label_words must be a dict from labels to words")
        changed = copy.copy(self)
        changed.words = list(self.words)
        for label, word in (given or {}).items():
            if not isinstance(word, str) or not word.strip():
                raise MinibertError(f"the words for the label {label!r} must be some text, not {word!r}")
            changed.words[self.labels.index(label)] = word
        return changed

    # Training.

    def learn(self, train: TokenizedSplit) -> str:
        truth = train.counted()
        labels = np.fromiter((label for row in truth.rows for label in row), np.int64)
        counts = np.bincount(labels, np.repeat(truth.weights, list(map(len, truth.rows))), len(self.weights))
        self.prior = self.log_odds(counts, self.count_examples(train))
        if self.class_weights == "balanced":
            self.weights = self.balanced(np.where(counts, counts, 1), counts.sum())
        for label, weight in self.class_weights.items() if isinstance(self.class_weights, Mapping) else ():
            check_positive("class_weights", weight)
            self.weights[self.labels.index(label)] = weight
        return f"labels:  {describe_counts(labels, self.names)}"

    @abstractmethod
    def log_odds(self, counts: np.ndarray, examples: int) -> Tensor:
        """The output bias with which a model that has read nothing predicts each label's share of the data."""

    @abstractmethod
    def balanced(self, counts: np.ndarray, total: float) -> np.ndarray:
        """The labels' weights, if rare ones are to count as much as common ones."""

    def start_head(self, head: nn.Linear) -> None:
        if self.starts_at_prior if self.prior_bias is None else self.prior_bias:
            head.bias.detach().copy_(self.prior)

    @property
    def loss_metric(self) -> str:
        return self.usual_metric if self.class_weights is None else f"weighted_{self.usual_metric}"

    # Answers. Logits and scores are [rows, labels].

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return self.answer(torch.from_numpy(logits).double()).numpy()

    def certainty(self, scores: np.ndarray) -> np.ndarray:  # [rows]
        """How sure the model is of each row's answer."""
        return scores.max(axis=1)

    @abstractmethod
    def choose(self, scores: np.ndarray) -> Encoded: ...

    def chosen(self, blocks: Iterable[np.ndarray]) -> Encoded:
        return [row for logits in blocks for row in self.choose(self.scores(logits))]

    def with_threshold(self, threshold: Any) -> "Classification":
        if threshold is not None:
            raise MinibertError(f"{argument('threshold')} is for multi-label models, and this one picks the best label")
        return self

    def warn_of(self, scores: dict[str, Any], truth: Truth) -> None:
        warn_of_collapse(scores, truth.rows)

    # Keeping.

    def finish(self, head: nn.Linear, quiet: bool) -> None:
        self.weights = np.ones(len(self.weights))  # they are training's alone, and a folder does not keep them
        self.arrange_as(self, head)

    def arrange_as(self, given: Any, head: nn.Linear) -> None:
        classes = given.order or self.labels.classes
        before = {name: row for row, name in enumerate(self.head.outputs)}
        places = {label_key(label): place for place, label in enumerate(self.labels.classes)}
        order = [places[label_key(label)] for label in classes]
        self.labels = replace(self.labels, classes=classes)
        self.thresholds = self.thresholds and [self.thresholds[index] for index in order]
        self.words = [self.words[index] for index in order]
        for weight in head.parameters():
            weight.data = weight.data[[before[name] for name in self.head.outputs]]

    @property
    def columns(self) -> dict[str, list[str]]:
        return {"label": self.labels.columns or []} if self.labels.matrix else {}

    def settings(self) -> dict[str, Any]:
        return {
            "labels": {name: getattr(self.labels, name) for name in ("classes", "multi_label", "matrix")},
            "label_words": self.words,
            "thresholds": self.thresholds or [0.5] * len(self.words),
        }
