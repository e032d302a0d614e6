"""Regression: a number per text. The network learns it in standard units, so that one learning rate suits any scale."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..checkpoint.config import Head
from ..checkpoint.reading import Checkpoint
from ..data.arrays import as_list, as_split
from ..data.numbers import SMALLEST, as_numbers
from ..data.rows import Split
from ..errors import MinibertError, argument, warn
from ..text.inputs import InputFormat
from ..training.options import choice
from ..training.state import Weights
from .options import METRIC_HELP, WholeTextOptions
from .task import Objective, Scores, Task, Trial, UnsuitableHead
from .tokenized import Targets, TokenizedSplit, Truth

USUAL_REACH, FAR_REACH = 4.0, 20.0
MAX_OUTLIERS = 5  # More would be a part of the data.


@dataclass(frozen=True, kw_only=True)
class RegressorOptions(WholeTextOptions):
    metric: str | None = choice(None, ("r2", "pearson", "spearman", "rmse", "mae"), METRIC_HELP)


@dataclass(frozen=True)
class Regression(Task):
    """A prediction is `offset + scale * output`."""

    kind = "regress"
    usual_metric = "r2"
    error_metrics = ("rmse", "mae")
    answer_name = "value"
    unlikeness = "the new ones are on another scale"
    has_output_per_label = True

    offset: float = 0.0
    scale: float = 1.0
    has_units: bool = True  # If not, training takes the targets' mean and standard deviation for the two.
    trained_on: list[float] | None = None  # the targets' mean and standard deviation, if they are known
    reach: float = field(default=USUAL_REACH, compare=False)  # how far out later rows may lie, in `scale`s

    def __post_init__(self) -> None:
        if not (math.isfinite(self.offset) and 0 < self.scale < math.inf):
            raise ValueError("its targets' offset and scale must be numbers, and the scale above 0")
        if self.trained_on and not (len(self.trained_on) == 2 and self.trained_on[1] > 0):
            raise ValueError("trained_on must be a mean, and a standard deviation above 0")

    @property
    def names(self) -> list[str]:
        return ["value"]

    def encode(self, labels: Sequence[Any], split: str) -> Targets:
        numbers = as_numbers(labels, split)
        _warn_of_outliers(numbers, split)
        rows = [(number or 0.0,) for number in numbers]
        return Targets(rows, [number is not None for number in numbers], self.names, unseen=[])

    def objective(self, split: TokenizedSplit) -> "SquaredError":
        return SquaredError(self, split)

    def answer(self, logits: Tensor) -> Tensor:  # [rows]
        return self.offset + self.scale * logits[:, 0].double()

    def values(self, logits: np.ndarray) -> np.ndarray:  # [rows]
        return self.answer(torch.from_numpy(logits)).numpy()

    @property
    def answer_scale(self) -> float:
        return self.scale

    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> Scores:
        predicted = self.values(np.concatenate(list(blocks)))
        return regression_scores(predicted, np.ravel(truth.rows), truth.weights)

    def warn_if_poor(self, scores: Scores, truth: Truth) -> None:
        if scores["r2"] < 0 and scores["pearson"] < 0.1:
            remedy = f"try another {argument('lr')}, or more {argument('epochs')}"
            warn(f"the model does no better than always giving the mean (R² is {scores['r2']:.3f}): {remedy}")

    def resembles(self, labels: Any) -> bool:
        """Whether the numbers are on about the same scale."""
        given = [number for number in as_numbers(as_list(labels, "labels"), "train") if number is not None]
        if not given:
            return False
        in_standard_units = (np.array(given) - self.offset) / self.scale
        return 0.1 < math.sqrt(np.mean(in_standard_units**2)) < self.reach

    def reaching(self, trial: Trial) -> "Regression":
        """Numbers that lie far out are still on its scale if the head, too, puts their texts far out on that side."""
        if self == Regression():  # `transformers` saved it, so its range is not known.
            return self
        logits, truth = trial()
        true = self._in_deviations(np.ravel(truth.rows)).mean()
        predicted = self._in_deviations(self.values(logits)).mean()
        is_far_end = min(true, predicted) > 1 or max(true, predicted) < -1
        return replace(self, reach=FAR_REACH) if is_far_end else self

    def describe_dropped(self, model: str) -> str:
        return f"the numbers of {model}"

    def neglected_range(self, earlier: Task, truth: Truth) -> list[str]:
        """Rows from a narrow part of the range would teach the model that every text belongs there."""
        if self != earlier or self == Regression():  # It has new units, or `transformers` saved it without any.
            return []
        values = self._in_deviations(np.ravel(truth.rows))
        is_one_sided = np.mean(values * values.mean() > 0) > 0.9
        if abs(values.mean()) > 0.5 and (values.std() < 0.9 or is_one_sided):
            return ["the low numbers" if values.mean() > 0 else "the high numbers"]
        return ["the low numbers", "the high numbers"] if values.std() < 0.7 else []

    def _in_deviations(self, values: np.ndarray) -> np.ndarray:
        """How far each lies from the mean of the numbers that it was trained on."""
        mean, deviation = self.trained_on or (self.offset, self.scale / 2)  # `final_task` rounds the scale up.
        return (values - mean) / deviation

    def settings(self) -> dict[str, Any]:
        settings = {"targets": {"offset": self.offset, "scale": self.scale}}
        return settings | {"trained_on": self.trained_on} if self.trained_on else settings

    def weights_to_save(self, weights: Weights) -> Weights:
        """The head is saved in the targets' own units, so that `transformers` gives the same numbers."""
        weight = weights["classifier.weight"] * self.scale
        bias = weights["classifier.bias"] * self.scale + self.offset
        return weights | {"classifier.weight": weight, "classifier.bias": bias}

    def after_loading(self, head: nn.Linear) -> None:
        head.weight.detach().div_(self.scale)
        head.bias.detach().sub_(self.offset).div_(self.scale)


class SquaredError(Objective[Regression]):
    update_weight = 0.05  # Rows from one end of the range pull every answer towards it.

    def for_training(self, options: RegressorOptions) -> "SquaredError":
        values, mean, deviation = self._statistics()
        if values.min() == values.max():
            raise MinibertError(f"every training row has the number {values[0]:g}, so there is nothing to learn")
        if deviation < SMALLEST:
            raise MinibertError(
                f"the numbers differ by less than the limit of {SMALLEST:g}: multiply them by a constant"
            )
        task = replace(self.task, trained_on=[mean, deviation])
        if not task.has_units:
            task = replace(task, offset=mean, scale=deviation, has_units=True)
        return SquaredError(task, self.split)

    def for_update(self, earlier: Regression) -> "SquaredError":
        return SquaredError(earlier, self.split)  # It goes on knowing all of its range.

    def as_targets(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0]

    def describe(self) -> str:
        values, mean, deviation = self._statistics()
        spread = f"mean {written(mean, 6)}, standard deviation {written(deviation, 6)}"
        return f"targets: {written(values.min())} to {written(values.max())}; {spread}"

    def target(self, encoded: tuple[float]) -> tuple[np.float32, float]:
        return np.float32((encoded[0] - self.task.offset) / self.task.scale), 1.0

    def row_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        return (outputs[:, 0] - targets).square() * weights

    def final_task(self, task: Regression, head: nn.Linear, quiet: bool) -> Regression:
        """With the bias moved into the offset, and a power of two as the scale, saving and loading round nothing."""
        task = replace(task, reach=USUAL_REACH)
        offset = task.offset + task.scale * head.bias.item()
        head.bias.detach().zero_()
        fraction, exponent = math.frexp(task.scale)  # scale = fraction * 2**exponent
        if fraction == 0.5:  # It is a power of two already.
            return replace(task, offset=offset)
        head.weight.detach().mul_(fraction)
        return replace(task, offset=offset, scale=2.0**exponent)

    def _statistics(self) -> tuple[np.ndarray, float, float]:
        """The targets, their mean and their standard deviation."""
        truth = self.split.truth()
        values = np.ravel(truth.rows)
        mean = float(np.average(values, weights=truth.weights))
        return values, mean, math.sqrt(np.average((values - mean) ** 2, weights=truth.weights))


def new_task(options: RegressorOptions, texts: Any, labels: Any, kept: Regression | None) -> tuple[Regression, Split]:
    # On quite another scale, a kept head gets new units. It still says which texts are high and which are low.
    task = kept if kept and kept.resembles(labels) else Regression(has_units=False)
    return task, as_split(texts, labels)


def saved_task(checkpoint: Checkpoint, head: Head, form: InputFormat) -> Regression:
    if len(head.outputs) > 1:
        reason = f"it has {len(head.outputs)} outputs, where one is read"
        raise UnsuitableHead(checkpoint.config_json.refusal("problem_type", reason))
    ours = checkpoint.minibert_section
    return Regression(**ours.get("targets", {}), trained_on=ours.get("trained_on"))


def _warn_of_outliers(numbers: Sequence[float | None], split: str) -> None:
    """A few numbers far from the rest, such as a spreadsheet's totals, decide both the squared error and R²."""
    rows = np.array([row for row, number in enumerate(numbers) if number is not None])
    if len(rows) < 20:
        return
    values = np.array([numbers[row] for row in rows])
    farthest_first = np.argsort(-abs(values - np.median(values)), kind="stable")
    for count in range(MAX_OUTLIERS, 0, -1):
        far, others = values[farthest_first[:count]], values[farthest_first[count:]]
        if abs(far - others.mean()).min() > max(10, math.sqrt(len(others))) * others.std() > 0:
            for row in sorted(rows[farthest_first[:count]]):
                warn(
                    f"the {split} row at index {row} has the number {written(numbers[row] or 0)}, "
                    f"which outweighs all the others ({written(others.min())} to {written(others.max())}): "
                    "if it is a total or a mistake, remove it"
                )
            return


def written(number: float, digits: int = 15) -> str:
    """As a person writes it: 1,250,000 and not 1.25e+06."""
    rounded = Decimal(f"{number:.{digits}g}")
    return f"{rounded:,f}" if abs(rounded.adjusted()) < 15 else f"{rounded:g}"


def regression_scores(predicted: np.ndarray, true: np.ndarray, weights: np.ndarray) -> Scores:
    squared_error = np.average((predicted - true) ** 2, weights=weights)
    variance = np.average((true - np.average(true, weights=weights)) ** 2, weights=weights)
    # If the targets never vary, R² is 1 for a perfect fit and 0 for any other, as in scikit-learn.
    r2 = 1 - squared_error / variance if np.ptp(true) else squared_error == 0
    return {
        "rows": len(true),
        "pearson": correlation(predicted, true, weights),
        "spearman": correlation(ranks(predicted, weights), ranks(true, weights), weights),
        "rmse": math.sqrt(squared_error),
        "mae": float(np.average(abs(predicted - true), weights=weights)),
        "r2": float(r2),
    }


def correlation(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Pearson's correlation, or 0 if either side never varies."""
    if not (np.ptp(x) and np.ptp(y)):
        return 0.0
    x = x - np.average(x, weights=weights)
    y = y - np.average(y, weights=weights)
    return float(weights @ (x * y) / math.sqrt(weights @ x**2) / math.sqrt(weights @ y**2))


def ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each value's rank: the weight of all that are lower, and half the weight of its equals."""
    _, places = np.unique(values, return_inverse=True)
    totals = np.bincount(places, weights)
    return (totals.cumsum() - totals / 2)[places]
