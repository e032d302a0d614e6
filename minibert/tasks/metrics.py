"""Accuracy, precision, recall and F1. Their cost follows the number of rows, and not rows × labels."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..data.labels import Encoded, to_matrix
from .task import Scores
from .tokenized import Truth

METRICS = ("accuracy", "macro_f1", "macro_precision", "macro_recall", "micro_f1")
PAIR_METRICS = ("pair_accuracy", "pair_macro_f1", "pair_macro_precision")
MAX_CONFUSION_LABELS = 1000  # With more, the matrix would be millions of zeros.
MIN_ROWS_TO_TUNE = 5  # A label with fewer dev rows takes the common threshold, since its own would be noise.


class Counts(NamedTuple):
    hits: np.ndarray  # [labels] true positives
    actual: np.ndarray  # [labels] true positives and false negatives
    predicted: np.ndarray  # [labels] true positives and false positives

    @staticmethod
    def of(truth: Truth, chosen: Encoded) -> "Counts":
        pairs = zip(truth.rows, chosen, strict=True)
        hits = [tuple(label for label in true if label in predicted) for true, predicted in pairs]
        return Counts(*(label_counts(rows, truth.weights, len(truth.names)) for rows in (hits, truth.rows, chosen)))

    def scores(self) -> dict[str, np.ndarray]:
        """A score with nothing to count is 0."""
        return {
            "precision": _share(self.hits, self.predicted),
            "recall": _share(self.hits, self.actual),
            "f1": _share(2 * self.hits, self.actual + self.predicted),
        }

    def pooled(self) -> "Counts":
        """The counts of all labels together, whose scores are the micro averages."""
        return Counts(self.hits.sum(), self.actual.sum(), self.predicted.sum())

    @property
    def is_present(self) -> np.ndarray:  # [labels]
        return self.actual + self.predicted > 0


def label_counts(rows: Encoded, weights: np.ndarray, labels: int) -> np.ndarray:  # [labels]
    """The total weight of the rows that have each label."""
    occurrences = np.fromiter((label for row in rows for label in row), np.int64)
    return np.bincount(occurrences, np.repeat(weights, list(map(len, rows))), labels)


def single_label_scores(truth: Truth, chosen: Encoded) -> Scores:
    counts = Counts.of(truth, chosen)
    # As in scikit-learn, an average leaves out the labels that are neither present nor predicted.
    scores = _common_scores(truth, chosen, counts, averaged=counts.is_present)
    if (weights := _class_weights(truth)) is not None:
        scores["weighted_accuracy"] = float(weights @ counts.hits / (weights @ counts.actual))
    scores["majority_baseline"] = float(counts.actual.max() / counts.actual.sum())

    cells = Counter((true, predicted) for (true,), (predicted,) in zip(truth.rows, chosen, strict=True))
    labels = range(len(truth.names))
    if len(labels) > MAX_CONFUSION_LABELS:
        scores["confused"] = [[true, predicted, count] for (true, predicted), count in sorted(cells.items())]
    else:
        scores["confusion"] = [[cells[true, predicted] for predicted in labels] for true in labels]
    return scores


def multi_label_scores(truth: Truth, chosen: Encoded) -> Scores:
    counts = Counts.of(truth, chosen)
    scores = _common_scores(truth, chosen, counts, averaged=np.ones(len(truth.names), dtype=bool))
    if (weights := _class_weights(truth)) is not None:  # As in the loss, a label has its weight only where it is true.
        false_positives = (counts.predicted - counts.hits).sum()
        total = weights @ (counts.hits + counts.actual) + false_positives
        scores["weighted_micro_f1"] = float(_share(2 * weights @ counts.hits, total))
    scores["without_label"] = chosen.count(())
    return scores


def pair_scores(is_true: np.ndarray, says_yes: np.ndarray, weights: np.ndarray) -> Scores:  # each [rows, labels]
    """Each (text, label) pair as a yes-or-no question of its own. Always saying no scores 1 − 1/labels."""
    cells = (2 * is_true + says_yes).ravel()
    confusion = np.bincount(cells, weights.repeat(is_true.shape[1]), 4).reshape(2, 2)  # [true, said]
    counts = Counts(confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0))
    each = counts.scores()
    return {
        "pair_accuracy": float(confusion.trace() / confusion.sum()),
        "pair_macro_f1": float(each["f1"][counts.is_present].mean()),
        "pair_macro_precision": float(each["precision"][counts.is_present].mean()),
    }


def area_under_roc(is_true: np.ndarray, scores: np.ndarray) -> float:
    """How often a true row scores above a false one. Chance gives a half."""
    false_scores = np.sort(scores[~is_true])
    below, not_above = (np.searchsorted(false_scores, scores[is_true], side) for side in ("left", "right"))
    return float((below + not_above).mean() / 2 / len(false_scores))


def per_label_table(names: list[str], counts: Counts, support: list[int]) -> dict[str, Scores]:
    each = counts.scores()
    return {
        name: {**{metric: float(each[metric][label]) for metric in each}, "support": support[label]}
        for label, name in enumerate(names)
    }


def best_thresholds(scores: np.ndarray, truth: Truth, per_label: bool) -> list[float]:  # scores: [rows, labels]
    """The threshold with the highest F1 over all labels; or with `per_label`, each label's own."""
    labels = scores.shape[1]
    is_true = to_matrix([tuple(label for label in row if label < labels) for row in truth.rows], labels)
    thresholds = [best_threshold(is_true, scores)] * labels
    if per_label:
        for label in np.flatnonzero(is_true.sum(axis=0) >= MIN_ROWS_TO_TUNE):
            thresholds[label] = best_threshold(is_true[:, label], scores[:, label])
    return thresholds


def best_threshold(is_true: np.ndarray, scores: np.ndarray) -> float:
    """The threshold with the highest F1 over all the given cells, halfway between two neighbouring scores."""
    order = np.argsort(-scores.ravel(), kind="stable")
    ranked = np.append(scores.ravel()[order].astype(float), 0.0)
    # Place n stands for saying yes to the n + 1 highest scores.
    hits = is_true.ravel()[order].cumsum()
    predicted = np.arange(1, len(order) + 1)
    f1 = 2 * hits / (predicted + is_true.sum())
    f1[ranked[:-1] == ranked[1:]] = 0  # No threshold parts equal scores.
    best = int(f1.argmax())
    return float(ranked[best] + ranked[best + 1]) / 2 if f1[best] > 0 else 0.5


def _common_scores(truth: Truth, chosen: Encoded, counts: Counts, averaged: np.ndarray) -> Scores:
    each = counts.scores()
    is_right = [true == predicted for true, predicted in zip(truth.rows, chosen, strict=True)]  # in all its labels
    support = Counter(label for row in truth.rows for label in row)
    ever_predicted = {label for row in chosen for label in row}
    return {
        "rows": len(chosen),
        "accuracy": float(np.average(is_right, weights=truth.weights)),
        "macro_f1": float(each["f1"][averaged].mean()),
        "macro_precision": float(each["precision"][averaged].mean()),
        "macro_recall": float(each["recall"][averaged].mean()),
        "micro_f1": float(counts.pooled().scores()["f1"]),
        "per_label": per_label_table(truth.names, counts, [support[label] for label in range(len(truth.names))]),
        "never_predicted": [truth.names[label] for label in sorted(support.keys() - ever_predicted)],
    }


def _class_weights(truth: Truth) -> np.ndarray | None:
    """A weight for each of the truth's labels, with 1 for an unseen one; or None without class weights."""
    if truth.label_weights is None:
        return None
    unseen = len(truth.names) - len(truth.label_weights)
    return np.pad(truth.label_weights, (0, unseen), constant_values=1)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole, whole, 1)
