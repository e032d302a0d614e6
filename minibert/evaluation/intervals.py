"""How far a score might move on another sample of as many rows."""

import math
from collections.abc import Callable, Mapping

import numpy as np

Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations of its mean
RESAMPLES = 500


def wilson_interval(right: float, count: float) -> tuple[float, float]:
    """Wilson's 95% confidence interval of a share, such as an accuracy: `right` answers out of `count`.

    Returns (low, high), each from 0 to 1. Unlike a bootstrap interval, it has a width even where every answer is right.
    With a count of 0, it is (0, 1).
    """
    if not count:
        return 0.0, 1.0
    centre = right + Z**2 / 2
    spread = Z * math.sqrt(right * (count - right) / count + Z**2 / 4)
    low = (centre - spread) / (count + Z**2)
    high = (centre + spread) / (count + Z**2)
    return max(0.0, low), min(1.0, high)


def bootstrap_intervals(
    rows: int, measure: Callable[[np.ndarray], Mapping[str, float]]
) -> dict[str, tuple[float, float]]:
    """The 95% percentile bootstrap interval of each score that `measure` gives.

    A resample draws `rows` rows with replacement, and `measure` is told how often each was drawn: [rows].
    """
    rng = np.random.default_rng(0)
    resamples = []
    for _ in range(RESAMPLES):
        draws = np.bincount(rng.integers(rows, size=rows), minlength=rows)
        resamples.append(measure(draws))
    intervals = {}
    for name in resamples[0]:
        low, high = np.percentile([scores[name] for scores in resamples], [2.5, 97.5])
        intervals[name] = (float(low), float(high))
    return intervals
