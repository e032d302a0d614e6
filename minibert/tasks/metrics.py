"""Scores from each row's true and chosen labels. Their cost follows the rows, and not rows × labels."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ..data.labels import Encoded

MAX_CONFUSION_LABELS = 1000  # with more, the matrix would be millions of zeros
METRICS = ("accuracy", "macro_f1", "macro_precision", "macro_recall", "micro_f1")
PAIR_METRICS = ("pair_accuracy", "pair_macro_f1", "pair_macro_precision")
ERRORS = ("rmse", "mae")  # of all the metrics, those that are better when lower


class Truth(NamedTuple):
    rows: list[tuple]  # each one's labels as indices, or its number
    names: list[str]  # the model's labels, and then those that it lacks: never chosen, they count as wrong
    weights: np.ndarray  # [rows]


class Counts(NamedTuple):
    """Each [labels]. A score with nothing to count is 0."""

    hits: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray

    @staticmethod
    def of(truth: Truth, chosen: Encoded) -> "Counts":
        def count(rows: Encoded) -> np.ndarray:
            labels = np.fromiter((label for row in rows for label in row), np.int64)
            return np.bincount(labels, np.repeat(truth.weights, list(map(len, rows))), len(truth.names))

        hits = [tuple(label for label in true if label in ours) for true, ours in zip(truth.rows, chosen, strict=True)]
        return Counts(count(hits), count(truth.rows), count(chosen))

    def scores(self) -> dict[str, np.ndarray]:
        hits, actual, predicted = self
        return {
            "precision": _share(hits, predicted),
            "recall": _share(hits, actual),
            "f1": _share(2 * hits, actual + predicted),
        }


def single_label_scores(truth: Truth, chosen: Encoded, label_weights: np.ndarray) -> dict[str, Any]:
    counts = Counts.of(truth, chosen)
    # As in scikit-learn, an average leaves out the labels that are neither present nor predicted.
    scores = _scores(truth, chosen, counts, counts.actual + counts.predicted > 0)
    if (weights := _padded(label_weights, truth)) is not None:
        scores["weighted_accuracy"] = float(weights @ counts.hits / (weights @ counts.actual))
    scores["majority_baseline"] = float(counts.actual.max() / counts.actual.sum())
    pairs = Counter((true, ours) for (true,), (ours,) in zip(truth.rows, chosen, strict=True))
    if len(truth.names) > MAX_CONFUSION_LABELS:
        return scores | {"confused": [[true, ours, count] for (true, ours), count in sorted(pairs.items())]}
    labels = range(len(truth.names))
    return scores | {"confusion": [[pairs[true, ours] for ours in labels] for true in labels]}


def multi_label_scores(truth: Truth, chosen: Encoded, label_weights: np.ndarray) -> dict[str, Any]:
    hits, actual, predicted = counts = Counts.of(truth, chosen)
    scores = _scores(truth, chosen, counts, np.ones(len(truth.names), dtype=bool))
    if (weights := _padded(label_weights, truth)) is not None:  # as in the loss, a label weighs where it is true
        total = weights @ (hits + actual) + (predicted - hits).sum()
        scores["weighted_micro_f1"] = float(_share(2 * weights @ hits, total))
    return scores | {"without_label": sum(not ours for ours in chosen)}


def pair_scores(is_true: np.ndarray, says_yes: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """Each (text, label) pair as a yes-or-no question of its own. Always saying no scores 1 − 1/labels."""
    cells = (2 * is_true + says_yes).ravel()  # both are [rows, labels] of bool
    confusion = np.bincount(cells, weights.repeat(is_true.shape[1]), 4).reshape(2, 2)  # [true, said]
    counts = Counts(confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0))
    counted = counts.actual + counts.predicted > 0
    macro = {f"pair_macro_{name}": float(counts.scores()[name][counted].mean()) for name in ("f1", "precision")}
    return {"pair_accuracy": float(confusion.trace() / confusion.sum()), **macro}


def _scores(truth: Truth, chosen: Encoded, counts: Counts, counted: np.ndarray) -> dict[str, Any]:
    each = counts.scores()
    is_right = [true == ours for true, ours in zip(truth.rows, chosen, strict=True)]  # every label of the row
    support, predicted = (Counter(label for row in rows for label in row) for rows in (truth.rows, chosen))
    return {
        "rows": len(chosen),
        "accuracy": float(np.average(is_right, weights=truth.weights)),
        **{f"macro_{name}": float(each[name][counted].mean()) for name in ("f1", "precision", "recall")},
        "micro_f1": float(_share(2 * counts.hits.sum(), counts.actual.sum() + counts.predicted.sum())),
        "per_label": {
            name: {**{key: float(each[key][label]) for key in each}, "support": support[label]}
            for label, name in enumerate(truth.names)
        },
        "never_predicted": [truth.names[label] for label in sorted(support) if not predicted[label]],
    }


def _padded(label_weights: np.ndarray, truth: Truth) -> np.ndarray | None:
    """With a 1 for each unseen label; None if the labels are not weighted."""
    unseen = len(truth.names) - len(label_weights)
    return None if (label_weights == 1).all() else np.pad(label_weights, (0, unseen), constant_values=1)


def _share(part: Any, whole: Any) -> np.ndarray:
    return part / np.where(whole, whole, 1)


def best_threshold(truth: np.ndarray, scores: np.ndarray) -> float:
    """The threshold with the highest F1 over all the given cells, halfway between two neighbouring scores."""
    order = np.argsort(-scores.ravel(), kind="stable")
    ranked = np.append(scores.ravel()[order].astype(float), 0.0)
    f1 = 2 * truth.ravel()[order].cumsum() / (np.arange(1, len(order) + 1) + truth.sum())
    f1[ranked[:-1] == ranked[1:]] = 0  # no threshold parts equal scores
    best = int(f1.argmax())
    return float(ranked[best] + ranked[best + 1]) / 2 if f1[best] > 0 else 0.5
