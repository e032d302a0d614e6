"""How far a score, or a difference of two, depends on which texts happen to be in the test split. All at 95%."""

import math

import numpy as np

from minibert.evaluation import wilson_interval

Z = 1.959964


def wilson(share: float, count: float) -> tuple[float, float]:
    return wilson_interval(share * count, count)


def newcombe(a: float, b: float, count: float) -> tuple[float, float]:
    """The interval of a - b, for independent shares of `count` texts each."""
    (a_low, a_high), (b_low, b_high) = wilson(a, count), wilson(b, count)
    return a - b - math.hypot(a - a_low, b_high - b), a - b + math.hypot(a_high - a, b - b_low)


def paired_interval(gains: np.ndarray) -> tuple[float, float]:  # gains: [texts] from -1 to 1
    """Of the mean gain. Half a text won and half a text lost are added (Agresti and Min, 2005), to give it a width."""
    count = len(gains) + 2
    mean = gains.sum() / count
    spread = Z * math.sqrt(((gains**2).sum() + 1) / count - mean**2) / math.sqrt(count)
    return max(-1.0, mean - spread), min(1.0, mean + spread)


def sign_flip(gains: np.ndarray) -> float:  # gains: [texts] whole numbers
    """The exact chance of so large a sum, either way, if each gain were as likely a loss. With ±1, McNemar's test."""
    sizes = np.abs(gains[gains != 0])
    chances = np.ones(1)  # of each total of the sizes that come out as gains
    for size in sizes.tolist():
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    sums = 2 * np.arange(len(chances)) - sizes.sum()
    return min(1.0, float(chances[np.abs(sums) >= abs(gains.sum())].sum()))
