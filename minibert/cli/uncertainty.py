"""The 95% intervals that the commands give with a model's scores."""

import math
from collections.abc import Callable

import numpy as np

from ..api.estimator import Estimator
from ..api.regressor import Regressor
from ..data.rows import Split, select
from ..errors import silent
from ..evaluation.intervals import Interval, label_intervals, number_intervals
from ..tasks.task import Scores

MAX_RESAMPLED_ROWS = 2000


def of_labels(model: Estimator, rows: Split | None, scores: Scores) -> dict[str, Interval]:
    """A fit keeps only its overall dev scores, so there the counts of the labels are taken from the `rows` again."""
    if "per_label" not in scores and rows:
        with silent():
            scores = model.evaluate(*rows) | scores
    return label_intervals(scores)


def of_numbers(model: Regressor, rows: Split, scores: Scores) -> dict[str, Interval]:
    """No count tells how errors are spread, so the model answers the rows again."""
    with silent():
        return sampled_number_intervals(
            lambda sample: model.predict(select(rows, sample).texts), np.array(rows.labels), scores
        )


def sampled_number_intervals(
    predict: Callable[[np.ndarray], np.ndarray], true: np.ndarray, scores: Scores
) -> dict[str, Interval]:
    """Of very many rows only a sample is resampled. An interval narrows with the square root of the number of rows."""
    sample = np.sort(np.random.default_rng(0).permutation(len(true))[:MAX_RESAMPLED_ROWS])
    intervals = number_intervals(predict(sample), true[sample])
    if len(sample) == len(true):
        return intervals
    narrowing = math.sqrt(len(sample) / len(true))
    margins = {name: (high - low) / 2 * narrowing for name, (low, high) in intervals.items() if name in scores}
    return {name: (scores[name] - margin, scores[name] + margin) for name, margin in margins.items()}
