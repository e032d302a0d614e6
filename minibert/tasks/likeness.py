"""Whether a trained classifier's labels and those of some rows are alike in more than their names, such as 0 and 1.

Rows that were gathered because the classifier gets them wrong have its own labels, and must not be taken for others.
"""

import numpy as np

from .metrics import area_under_roc

MIN_ROWS_TO_COMPARE = 20
FAR_WORSE = 0.7  # of its score on its own dev rows
MIN_HITS_BY_CHANCE = 3  # With so many expected, luck alone seldom gives none.
# Areas under the ROC curve, where chance gives a half.
TELLS_APART, NEARLY_RIGHT = 0.7, 0.65


def are_unrelated(is_true: np.ndarray, is_given: np.ndarray, scores: np.ndarray, own_score: float) -> bool:
    """Each array is [rows, the classifier's labels]. `is_given` marks its answers."""
    hits = np.sum(is_true & is_given)
    if is_true.sum() < MIN_ROWS_TO_COMPARE or hits > FAR_WORSE * own_score * is_true.sum():
        return False

    hits_by_chance = is_true.mean(axis=0) @ is_given.sum(axis=0)
    if hits == 0 and hits_by_chance >= MIN_HITS_BY_CHANCE:  # Someone has picked out its mistakes.
        return False

    areas, counts = _areas(is_true, scores, np.ones_like(is_given))
    either_way = np.maximum(areas, 1 - areas)  # It may tell its mistakes apart, the wrong way round.
    if len(areas) == 0 or np.average(either_way, weights=counts) >= TELLS_APART:
        return False

    # Where it misses a label of its own, it still scores that higher than where the label is rightly not given.
    areas, counts = _areas(is_true, scores, ~is_given)
    return len(areas) == 0 or bool(np.average(areas, weights=counts) < NEARLY_RIGHT)


def _areas(is_true: np.ndarray, scores: np.ndarray, is_counted: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """For each label that is true in some counted rows and not in all: its area, and the number of those rows."""
    areas, counts = [], []
    for label, rows in enumerate(is_counted.T):
        has_label = is_true[rows, label]
        if has_label.any() and not has_label.all():
            areas.append(area_under_roc(has_label, scores[rows, label]))
            counts.append(int(has_label.sum()))
    return np.array(areas), counts
