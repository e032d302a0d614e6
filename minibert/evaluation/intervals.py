"""How far a score might move on another sample of as many rows."""

import math

Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations of its mean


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
