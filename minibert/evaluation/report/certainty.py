"""Whether the model's scores mean what they say, and what a threshold on them would cost and gain."""

import numpy as np

from ...data.labels import to_matrix
from .cases import Cases
from .markup import Html, percent, section, span, table, tag
from .scores import wilson

BINS = 10
MIN_SCORES = (0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def calibration(cases: Cases) -> Html:
    said, is_right = cases.certainty, cases.is_right
    if cases.multi_label:  # each label of each text
        said, is_right = cases.scores.ravel(), _matrix(cases).ravel()
    bins, rows, error = np.minimum(said * BINS, BINS - 1).astype(int), [], 0.0
    for number in np.unique(bins):
        count, mean, right = (bins == number).sum(), said[bins == number].mean(), is_right[bins == number].mean()
        error += abs(mean - right) * count / len(said)
        bar = tag("div", class_="bar", style=f"--said: {mean:.1%}; --right: {right:.1%}")
        rows.append(
            [f"{number / BINS:.1f} to {(number + 1) / BINS:.1f}", f"{count:,}", percent(mean), percent(right), bar]
        )
    hint = (
        "Where the scores are calibrated, a bar, the share that is right, ends at its mark, the mean score. "
        f"On average they are {100 * error:.1f} points apart: the expected calibration error."
    )
    return section("Calibration", hint, table(["score", "cases", "mean score", "right", ""], rows))


def abstaining(cases: Cases) -> Html:
    rows = []
    for least in MIN_SCORES:
        answered = cases.is_right[cases.certainty >= least]
        count, right = len(answered), int(answered.sum())
        quality = [percent(right / count), span(*wilson(right, count))] if count else ["", ""]
        left = len(cases.is_right) - count
        rows.append([f"{least:g}", percent(count / len(cases.is_right)), *quality, f"{count - right:,}", f"{left:,}"])
    header = ["least score", "answered", "right", "95% interval", "mistakes", "left to read"]
    hint = f"What comes of leaving a person the {cases.unit}s of which the model is less sure"
    hint += ", as predict --min-score does." if cases.unit == "text" else "."
    return section("Leaving some unanswered", hint, table(header, rows))


def thresholds(cases: Cases) -> Html:
    rows, is_true, actual = [], _matrix(cases), sum(map(len, cases.true))
    for threshold in np.arange(1, 10) / 10:
        given = cases.scores >= threshold
        hits, predicted = int((given & is_true).sum()), int(given.sum())
        shares = 2 * hits / max(1, actual + predicted), hits / max(1, predicted), hits / max(1, actual)
        rows.append([f"{threshold:g}", *map(percent, shares), f"{actual - hits:,}", f"{predicted - hits:,}"])
    header = ["threshold", "micro F1", "precision", "recall", "missed", "wrongly given"]
    return section("Thresholds", "With one threshold for all labels, as --threshold sets it.", table(header, rows))


def _matrix(cases: Cases) -> np.ndarray:
    return to_matrix(cases.true, len(cases.names))[:, : cases.scores.shape[1]]
