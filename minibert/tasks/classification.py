"""What the forms of classification share: named labels, with their words, class weights and order.

`single_label.py`, `multi_label.py` and `per_pair.py` each add a loss and a way of choosing labels.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..data.arrays import as_list, as_split, column_names
from ..data.labels import Encoded, Labels, is_matrix, label_key, labels_of, to_matrix
from ..data.rows import Split
from ..errors import MinibertError, argument, check_choice, check_positive, in_command, some, tell, warn
from ..text.auxiliary import AUX_FORMS, QUESTION, TEMPLATE
from ..text.inputs import InputFormat, Inputs
from ..text.tokenizer import Tokenizer
from ..training.options import choice, count, option, switch
from .likeness import are_unrelated
from .metrics import METRICS, PAIR_METRICS, best_thresholds, label_counts
from .options import METRIC_HELP, WholeTextOptions
from .task import MIN_ROWS_FOR_ADVICE, Objective, Scores, Task
from .tokenized import Targets, TokenizedSplit, Truth, describe_counts, warn_of_unseen

TUNINGS = ("tune", "per-label")  # the ways to choose thresholds on dev
Threshold = float | Mapping[Any, float] | None
LabelWords = Mapping[Any, str] | None
AnyObjective = TypeVar("AnyObjective", bound="LabelObjective")


def _check_threshold(name: str, value: object) -> None:
    if isinstance(value, str):  # A number or a dict is checked once the labels are known.
        check_choice(name, value, TUNINGS)


def _check_class_weights(name: str, value: object) -> None:
    if not isinstance(value, Mapping) and value != "balanced":
        raise MinibertError(f'{argument(name)} must be "balanced", or give a weight for each label, not {value!r}')


@dataclass(frozen=True, kw_only=True)
class ClassifierOptions(WholeTextOptions):
    metric: str | None = choice(None, METRICS + PAIR_METRICS, METRIC_HELP)
    aux: str | None = choice(None, AUX_FORMS, "A second segment: a question, each label, or each label in a template")
    question: str = option(QUESTION, "For aq")
    template: str = option(TEMPLATE, "For awa")
    label_words: LabelWords = option(None, "For aa and awa: words for a label, in place of its name")
    negatives: int | None = count(
        None, "For aa and awa: wrong labels per text, drawn afresh each epoch; by default all"
    )
    multi_label: bool | None = switch(None, "A text has any number of labels")
    threshold: Threshold | str = option(
        0.5, "If multi-label: a number, or tune or per-label to choose on dev", check=_check_threshold
    )
    prior_bias: bool | None = switch(None, "Start the output bias at the labels' log-odds; by default if multi-label")
    class_weights: str | Mapping[Any, float] | None = option(
        None, "How much each label counts in the loss: balanced, or weights by label", check=_check_class_weights
    )
    calibrate: bool = switch(False, "Scale the probabilities so that, on dev, they are as often right as they say")

    def check_together(self) -> None:
        if not self.input_format().per_label:
            only_per_pair = f"applies only with {argument('aux', 'aa')} or {argument('aux', 'awa')}"
            if self.negatives:
                raise MinibertError(f"{argument('negatives', self.negatives)} {only_per_pair}")
            if self.metric in PAIR_METRICS:
                raise MinibertError(f"{argument('metric', self.metric)} {only_per_pair}")
        if self.threshold != 0.5 and not self.multi_label:
            raise MinibertError(f"{argument('threshold')} applies only with {argument('multi_label', True)}")

    def input_format(self) -> InputFormat:
        return replace(super().input_format(), aux=self.aux or "none", question=self.question, template=self.template)

    def needing_dev(self) -> list[str]:
        is_given = {"threshold": self.threshold in TUNINGS, "calibrate": self.calibrate}
        return [name for name in is_given if is_given[name]] + super().needing_dev()

    @property
    def wants_calibration(self) -> bool:
        return self.calibrate


@dataclass(frozen=True)
class Classification(Task):
    """Its logits and scores are [rows, labels]."""

    kind = "classify"
    has_output_per_label = True
    is_per_pair: ClassVar[bool] = False  # whether the network reads a text once with each label

    labels: Labels
    words: list[str]  # that stand for each label in an auxiliary sentence
    thresholds: list[float] | None = None  # for each label, if a text may have any number of them

    @classmethod
    def of(cls, labels: Labels) -> "Classification":
        """The task for these labels, with the default words and thresholds."""
        words = [name.replace("_", " ") for name in labels.names]
        return cls(labels, words, [0.5] * len(words) if labels.multi_label else None)

    @property
    def names(self) -> list[str]:
        return self.labels.names

    def with_words(self, given: LabelWords) -> "Classification":
        if given is not None and not isinstance(given, Mapping):
            raise MinibertError("label_words must be a dict from labels to words")
        words = list(self.words)
        for label, word in (given or {}).items():
            if not isinstance(word, str) or not word.strip():
                raise MinibertError(f"the words for the label {label!r} must be some text, not {word!r}")
            words[self.labels.index(label)] = word
        return replace(self, words=words)

    def with_threshold(self, threshold: Threshold) -> "Classification":
        if threshold is not None:
            raise MinibertError(f"{argument('threshold')} is for multi-label models, and this one picks the best label")
        return self

    # Its texts and targets.

    def as_split(self, texts: Any, labels: Any) -> Split:
        return as_split(texts, labels, self.labels)

    def tokenize(self, texts: Sequence[Any], form: InputFormat, tokenizer: Tokenizer) -> Inputs:
        return Inputs(texts, form, tokenizer, self.words)

    def encode(self, labels: Sequence[Any], split: str) -> Targets:
        rows, unseen = self.labels.encode(labels)
        look_unlabelled = list(map(label_key, unseen)) == ["-1"]  # as in the test splits of GLUE
        guess = ": they look unlabelled, so use predict" if look_unlabelled else ""
        warn_of_unseen(split, rows, self.names, unseen, guess)
        is_given = [self.labels.multi_label or bool(row) for row in rows]
        return Targets(rows, is_given, self.names + unseen, unseen)

    def labels_in(self, target: tuple[int, ...]) -> tuple[int, ...]:
        return target

    @abstractmethod
    def balanced_weights(self, counts: np.ndarray, total: float) -> np.ndarray:
        """The class weights with which rare labels count as much as common ones."""

    @abstractmethod
    def weighted_metric(self, is_balanced: bool) -> str:
        """The metric that counts labels as a loss with class weights does."""

    @abstractmethod
    def calibration_loss(self, logits: np.ndarray, is_true: np.ndarray) -> np.ndarray:  # [rows]
        """The cross-entropy that temperature scaling brings down.

        As in Platt's method, no label is taken as certain, or a few easy rows would make the model sure of everything.
        """

    # From logits to labels.

    def auxiliary_for(self, label: int) -> int:
        """Which auxiliary sentence a text is read with, to get this label's logit."""
        return 0

    def logit_of(self, outputs: Tensor, label: int) -> Tensor:
        """One label's logit [documents], from the network's outputs for documents read with `auxiliary_for(label)`."""
        return outputs[:, label]

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return self.answer(torch.from_numpy(logits).double()).numpy()

    @abstractmethod
    def choose(self, scores: np.ndarray) -> Encoded:
        """The labels that each row is given."""

    def predicted(self, blocks: Iterable[np.ndarray]) -> Encoded:
        """`choose`, from the logits of one block of rows after another."""
        return [row for logits in blocks for row in self.choose(self.scores(logits))]

    @abstractmethod
    def certainty(self, scores: np.ndarray) -> np.ndarray:  # [rows]
        """How sure the model is of each row's answer."""

    def warn_if_poor(self, scores: Scores, truth: Truth) -> None:
        missed = scores["never_predicted"]
        present = sum(each["support"] > 0 for each in scores["per_label"].values())
        their_rows = sum(scores["per_label"][name]["support"] for name in missed)
        if len(missed) >= max(2, present / 3) and their_rows >= MIN_ROWS_FOR_ADVICE:
            labels = f"{len(missed):,} of the {present:,} labels in these rows ({some(missed)})"
            remedy = f"train with more {argument('epochs')}, or with more rows of those labels"
            warn(f"the model never predicts {labels}: {remedy}")

    # A warm start from its head.

    def resembles(self, labels: Any) -> bool:
        """Whether the rows share a label with it."""
        rows = as_list(labels, "labels")
        found: Iterable[object]
        if self.labels.multi_label and rows and is_matrix(rows):
            if self.labels.columns and not column_names(labels):  # Only its width can say what the matrix holds.
                return len(rows[0]) == len(self.names)
            found = column_names(labels) or range(len(rows[0]))
        else:
            found = (label for row in rows for label in labels_of(row, self.labels.multi_label or not np.isscalar(row)))
        return not set(map(label_key, self.names)).isdisjoint(map(label_key, found))

    def is_unrelated(self, logits: np.ndarray, truth: Truth, own_score: float) -> bool:
        scores = self.scores(logits)
        is_true = to_matrix(truth.rows, len(truth.names))[:, : len(self.names)]
        return are_unrelated(is_true, to_matrix(self.choose(scores), len(self.names)), scores, own_score)

    def places_of(self, earlier: Task) -> list[int]:
        return self.kept_labels(earlier)

    def kept_labels(self, earlier: Task) -> list[int]:
        return [self.labels.index(name) for name in earlier.names]

    @property
    def implied_options(self) -> dict[str, object]:
        return {"multi_label": self.labels.multi_label}

    # Its folder.

    @property
    def label_columns(self) -> dict[str, list[str]]:
        return {"label": self.labels.columns or []} if self.labels.matrix else {}

    def settings(self) -> dict[str, Any]:
        labels = self.labels
        return {
            "labels": {"classes": labels.classes, "multi_label": labels.multi_label, "matrix": labels.matrix},
            "label_words": self.words,
            "thresholds": self.thresholds or [0.5] * len(self.words),
        }

    def serving_settings(self) -> dict[str, object]:
        own = {"classes": self.labels.classes, "matrix": self.labels.matrix, "thresholds": self.thresholds}
        return super().serving_settings() | own


@dataclass(frozen=True)
class LabelObjective(Objective[Classification]):
    """What the losses of classification share."""

    starts_at_prior: ClassVar[bool] = False  # the default of `prior_bias`

    options: ClassifierOptions = ClassifierOptions()
    class_weights: np.ndarray | None = None  # [labels]

    def for_training(self: AnyObjective, options: ClassifierOptions) -> AnyObjective:
        return replace(self, options=options, class_weights=self._class_weights(options.class_weights))

    def describe(self) -> str:
        labels = np.fromiter((label for row in self.split.truth().rows for label in row), np.int64)
        return f"labels:  {describe_counts(labels, self.task.names)}"

    def initial_bias(self) -> Tensor | None:
        is_wanted = self.starts_at_prior if self.options.prior_bias is None else self.options.prior_bias
        return self.prior_log_odds(self._label_counts()) if is_wanted else None

    @abstractmethod
    def prior_log_odds(self, counts: np.ndarray) -> Tensor:
        """The bias with which a model that has read nothing predicts each label's share of the data."""

    def weight_of(self, label: int) -> float:
        return 1.0 if self.class_weights is None else self.class_weights[label]

    @property
    def metric(self) -> str:
        if self.class_weights is None:
            return self.task.usual_metric
        return self.task.weighted_metric(is_balanced=self.options.class_weights == "balanced")

    def dev_truth(self, dev: TokenizedSplit) -> Truth:
        return dev.truth()._replace(label_weights=self.class_weights)

    def tuned_task(self, dev_logits: np.ndarray, truth: Truth) -> Classification:
        if self.options.threshold not in TUNINGS:
            return self.task
        per_label = self.options.threshold == "per-label"
        tuned = best_thresholds(self.task.scores(dev_logits), truth, per_label)
        is_scored = np.isfinite(dev_logits[0])  # An update's unknown labels keep the thresholds that they have.
        return replace(self.task, thresholds=np.where(is_scored, tuned, self.task.thresholds or tuned).tolist())

    def final_task(self, task: Classification, head: nn.Linear, quiet: bool) -> Classification:
        """The task with its labels in their final order."""
        if task.thresholds and self.options.threshold in TUNINGS:
            chosen = [f"{name} {threshold:.3f}" for name, threshold in zip(task.names, task.thresholds, strict=True)]
            tell(f"thresholds chosen on dev: {some(chosen, 12)}", quiet)

        classes = self.final_order()
        places = {label_key(label): place for place, label in enumerate(task.labels.classes)}
        order = [places[label_key(label)] for label in classes]
        if not task.is_per_pair:  # There, the outputs are no and yes in any case.
            for weight in head.parameters():
                weight.data = weight.data[order]
        words = [task.words[place] for place in order]
        thresholds = task.thresholds and [task.thresholds[place] for place in order]
        return replace(task, labels=replace(task.labels, classes=classes), words=words, thresholds=thresholds)

    def final_order(self) -> list[Any]:
        """Commands show the labels as 1, 2, 10, but scikit-learn's metrics take them in the order of `np.unique`.

        Training has one order for both, so that either can resume the other's run.
        """
        return self.task.labels.classes if in_command.get() else self.task.labels.sorted_classes

    def _class_weights(self, given: str | Mapping[Any, float] | None) -> np.ndarray | None:
        if given is None:
            return None
        if isinstance(given, str):
            counts = self._label_counts()
            return self.task.balanced_weights(np.where(counts, counts, 1), counts.sum())
        weights = np.ones(len(self.task.names))
        for label, weight in given.items():
            check_positive("class_weights", weight)
            weights[self.task.labels.index(label)] = weight
        return weights

    def _label_counts(self) -> np.ndarray:  # [labels]
        truth = self.split.truth()
        return label_counts(truth.rows, truth.weights, len(self.task.names))
