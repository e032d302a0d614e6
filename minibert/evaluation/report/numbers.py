"""A regressor's report: its scores, its calibration and its largest errors."""

import math

import numpy as np

from ...data.predictions import Record
from ...data.rows import Text
from ...tasks.intervals import number_intervals
from ...tasks.regression import Regression, written
from ...tasks.task import Scores
from ...tasks.tokenized import Truth
from .page import INTERVAL_HINT, Section, section, table
from .quotations import Quotation, mistakes_section, text_cells

TITLES = {"r2": "R²", "pearson": "Pearson", "spearman": "Spearman", "rmse": "RMSE", "mae": "mean absolute error"}
CALIBRATION_GROUPS = 10
DIGITS = 4


def number_sections(
    task: Regression, texts: list[Text], truth: Truth, logits: np.ndarray, scores: Scores
) -> list[Section]:
    predicted = task.values(logits)  # [rows]
    true = np.ravel(truth.rows)  # [rows]
    # Numbers in the targets' units get the decimals that show a usual error: none for houses, and many for latitudes.
    decimals = max(0, DIGITS - 1 - math.floor(math.log10(scores["mae"] or 1)))
    return [
        _overall(task, predicted, true, scores, decimals),
        _calibration(predicted, true, decimals),
        _largest_errors(predicted, true, texts, decimals),
    ]


def _overall(task: Regression, predicted: np.ndarray, true: np.ndarray, scores: Scores, decimals: int) -> Section:
    intervals = number_intervals(predicted, true)
    rows = []
    for metric, title in TITLES.items():
        places = decimals if metric in task.error_metrics else DIGITS
        value, low, high = (f"{number:,.{places}f}" for number in (scores[metric], *intervals[metric]))
        rows.append([title, value, f"{low} to {high}"])
    return section("Scores", INTERVAL_HINT, table(["score", "value", "95% interval"], rows))


def _calibration(predicted: np.ndarray, true: np.ndarray, decimals: int) -> Section:
    errors = abs(predicted - true)
    rows = []
    for group in np.array_split(np.argsort(predicted), min(CALIBRATION_GROUPS, len(predicted))):
        means = [f"{values[group].mean():,.{decimals}f}" for values in (predicted, true, errors)]
        rows.append([*means, f"{len(group):,}"])
    hint = "The rows in equal groups, from the lowest predictions to the highest. The first two means should agree."
    return section("Calibration", hint, table(["predicted", "true", "absolute error", "rows"], rows))


def _largest_errors(predicted: np.ndarray, true: np.ndarray, texts: list[Text], decimals: int) -> Section:
    errors = predicted - true

    def quote(row: int) -> Quotation:
        return Quotation(row, f"labelled {written(true[row])}; predicted {predicted[row]:,.{decimals}f}")

    def describe(row: int) -> Record:
        label = np.format_float_positional(true[row], trim="-")
        numbers = {
            "label": label,
            "predicted": f"{predicted[row]:.{decimals}f}",
            "error": f"{errors[row]:.{decimals}f}",
        }
        return {**numbers, **text_cells(texts[row])}

    worst_first = np.argsort(-abs(errors), kind="stable").tolist()
    hint = "It is often the given number that is wrong."
    return mistakes_section("The largest errors", hint, texts, worst_first, quote, describe)
