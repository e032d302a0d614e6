"""Scores from arrays. `truth` and `chosen` are [rows, labels] of bool, for single- and multi-label tasks alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def precision_recall_f1(truth: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each [labels]. A score with nothing to count is 0."""
    hits, actual, predicted = (truth & chosen).sum(axis=0), truth.sum(axis=0), chosen.sum(axis=0)
    return hits / predicted.clip(1), hits / actual.clip(1), 2 * hits / (actual + predicted).clip(1)


def micro_f1(truth: np.ndarray, chosen: np.ndarray) -> float:
    return float(precision_recall_f1(truth.reshape(-1, 1), chosen.reshape(-1, 1))[2][0])


def text_scores(truth: np.ndarray, chosen: np.ndarray, names: Sequence[str], multi_label: bool) -> dict[str, Any]:
    precision, recall, f1 = precision_recall_f1(truth, chosen)
    support = truth.sum(axis=0)
    # As in scikit-learn, a single-label average leaves out the labels that are neither present nor predicted.
    counted = (truth | chosen).any(axis=0) | multi_label
    scores = {
        "rows": len(truth),
        "accuracy": float((truth == chosen).all(axis=1).mean()),  # multi-label: every label of a row right
        "macro_f1": float(f1[counted].mean()),
        "macro_precision": float(precision[counted].mean()),
        "micro_f1": micro_f1(truth, chosen),
        "per_label": {
            name: {"precision": float(p), "recall": float(r), "f1": float(f), "support": int(n)}
            for name, p, r, f, n in zip(names, precision, recall, f1, support, strict=True)
        },
    }
    if not multi_label:
        confusion = np.zeros((len(names), len(names)), dtype=int)  # [true, predicted]
        np.add.at(confusion, (truth.argmax(axis=1), chosen.argmax(axis=1)), 1)
        scores |= {"majority_baseline": float(support.max() / len(truth)), "confusion": confusion.tolist()}
    return scores


def pair_scores(truth: np.ndarray, says_yes: np.ndarray) -> dict[str, float]:
    """Each (text, label) pair as a yes-or-no question of its own. Always saying no scores 1 − 1/labels."""
    no_and_yes = [np.stack([~answers.ravel(), answers.ravel()], axis=1) for answers in (truth, says_yes)]
    scores = text_scores(no_and_yes[0], no_and_yes[1], ["no", "yes"], multi_label=False)
    return {f"pair_{name}": scores[name] for name in ("accuracy", "macro_f1", "macro_precision")}


def best_threshold(truth: np.ndarray, scores: np.ndarray) -> float:
    """The threshold with the highest F1 over all the given cells, halfway between two neighbouring scores."""
    order = np.argsort(-scores.ravel(), kind="stable")
    ranked = np.append(scores.ravel()[order].astype(float), 0.0)
    f1 = 2 * truth.ravel()[order].cumsum() / (np.arange(1, len(order) + 1) + truth.sum())
    f1[ranked[:-1] == ranked[1:]] = 0  # no threshold parts equal scores
    best = int(f1.argmax())
    return float(ranked[best] + ranked[best + 1]) / 2 if f1[best] > 0 else 0.5
