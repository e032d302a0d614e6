"""A number per text. The network learns it in standard units, so that one learning rate suits any scale."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data.arrays import as_list
from ..data.numbers import SMALLEST, as_numbers
from ..errors import MinibertError, argument, warn
from ..training.resume import Weights
from .metrics import Truth
from .splits import Targets, TokenizedSplit
from .task import Target, Task

METRICS = ("r2", "pearson", "spearman", "rmse", "mae")


@dataclass(eq=False)
class Regression(Task):
    """A prediction is offset + scale × the network's output. In training, they are the targets' mean and deviation."""

    kind = "regress"
    usual_metric = "r2"

    offset: float = 0.0
    scale: float = 1.0
    is_kept: bool = False  # the units are those of a head that training goes on from

    def __post_init__(self) -> None:
        if not (math.isfinite(self.offset) and 0 < self.scale < math.inf):
            raise ValueError("its targets' offset and scale must be numbers, and the scale above 0")

    @property
    def names(self) -> list[str]:
        return ["value"]

    def values(self, logits: np.ndarray) -> np.ndarray:  # [rows]
        return self.answer(torch.from_numpy(logits)).numpy()

    def answer(self, outputs: Tensor) -> Tensor:
        return self.offset + self.scale * outputs[:, 0].double()

    def knows(self, targets: Any) -> bool:
        """Whether they are on about the same scale."""
        numbers = np.array([n for n in as_numbers(as_list(targets, "labels"), "train") if n is not None])
        return len(numbers) > 0 and 0.1 < math.sqrt(np.mean(((numbers - self.offset) / self.scale) ** 2)) < 4

    def encode(self, targets: Sequence[Any], split: str) -> Targets:
        numbers = as_numbers(targets, split)
        return Targets([(number or 0.0,) for number in numbers], [n is not None for n in numbers], self.names, [])

    def learn(self, train: TokenizedSplit) -> str:
        truth = train.counted()
        values = np.ravel(truth.rows)
        if values.min() == values.max():
            raise MinibertError(f"every training row has the number {values[0]:g}, so there is nothing to learn")
        mean = float(np.average(values, weights=truth.weights))
        deviation = math.sqrt(np.average((values - mean) ** 2, weights=truth.weights))
        if deviation < SMALLEST:
            raise MinibertError(
                f"the numbers differ by less than the limit of {SMALLEST:g}: multiply them by a constant"
            )
        if not self.is_kept:
            self.offset, self.scale = mean, deviation
        return f"targets: {values.min():g} to {values.max():g}; mean {mean:g}, standard deviation {deviation:g}"

    def target(self, true: tuple, question: int) -> Target:
        return np.float32((true[0] - self.offset) / self.scale), 1.0

    def losses(self, outputs: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        return (outputs[:, 0] - right).square() * weights

    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> dict[str, Any]:
        return regression_scores(self.values(np.concatenate(list(blocks))), np.ravel(truth.rows), truth.weights)

    def warn_of(self, scores: dict[str, Any], truth: Truth) -> None:
        if scores["r2"] < 0 and scores["pearson"] < 0.1:
            remedy = f"try another {argument('lr')}, or more {argument('epochs')}"
            warn(f"the model does no better than always giving the mean (R² is {scores['r2']:.3f}): {remedy}")

    def finish(self, head: nn.Linear, quiet: bool) -> None:
        """With the bias in the offset, and a power of two as the scale, saving and loading round nothing."""
        rest, exponent = math.frexp(self.scale)
        self.offset, self.scale = self.offset + self.scale * head.bias.item(), 2.0**exponent
        head.weight.detach().mul_(rest)
        head.bias.detach().zero_()

    def settings(self) -> dict[str, Any]:
        return {"targets": {"offset": self.offset, "scale": self.scale}}

    def stored(self, weights: Weights) -> Weights:
        """The head is saved in the targets' own units, so that `transformers` gives the same numbers."""
        weight, bias = weights["classifier.weight"], weights["classifier.bias"]
        return weights | {"classifier.weight": weight * self.scale, "classifier.bias": bias * self.scale + self.offset}

    def restore(self, head: nn.Linear) -> None:
        head.weight.detach().div_(self.scale)
        head.bias.detach().sub_(self.offset).div_(self.scale)


def regression_scores(ours: np.ndarray, true: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    squared_error = np.average((ours - true) ** 2, weights=weights)
    variance = np.average((true - np.average(true, weights=weights)) ** 2, weights=weights)
    return {
        "rows": len(true),
        "pearson": correlation(ours, true, weights),
        "spearman": correlation(ranks(ours, weights), ranks(true, weights), weights),
        "rmse": math.sqrt(squared_error),
        "mae": float(np.average(abs(ours - true), weights=weights)),
        "r2": float(1 - squared_error / variance if np.ptp(true) else squared_error == 0),  # as in scikit-learn
    }


def correlation(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Pearson's; 0 if either never varies."""
    if not (np.ptp(x) and np.ptp(y)):
        return 0.0
    x, y = (each - np.average(each, weights=weights) for each in (x, y))
    return float(weights @ (x * y) / math.sqrt(weights @ x**2) / math.sqrt(weights @ y**2))


def ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight below each value, and half the weight of its equals."""
    _, places = np.unique(values, return_inverse=True)
    totals = np.bincount(places, weights)
    return (totals.cumsum() - totals / 2)[places]
