"""A regressor's report: its scores, its calibration and its largest errors."""

import numpy as np

from ...data.rows import Text
from ...tasks.intervals import number_intervals
from ...tasks.regression import Regression
from ...tasks.task import Scores
from ...tasks.tokenized import Truth
from .mistakes import MAX_MISTAKES
from .page import Section, quotation, section, table, tag

TITLES = {"r2": "R²", "pearson": "Pearson", "spearman": "Spearman", "rmse": "RMSE", "mae": "mean absolute error"}
CALIBRATION_GROUPS = 10


def number_sections(
    task: Regression, texts: list[Text], truth: Truth, logits: np.ndarray, scores: Scores
) -> list[Section]:
    predicted = task.values(logits)  # [rows]
    true = np.ravel(truth.rows)  # [rows]
    return [_overall(predicted, true, scores), _calibration(predicted, true), _largest_errors(predicted, true, texts)]


def _overall(predicted: np.ndarray, true: np.ndarray, scores: Scores) -> Section:
    intervals = number_intervals(predicted, true)
    rows = []
    for metric, title in TITLES.items():
        low, high = intervals[metric]
        rows.append([title, f"{scores[metric]:.4g}", f"{low:.4g} to {high:.4g}"])
    hint = "An interval covers the luck of which rows were drawn."
    return section("Scores", hint, table(["score", "value", "95% interval"], rows))


def _calibration(predicted: np.ndarray, true: np.ndarray) -> Section:
    errors = abs(predicted - true)
    rows = []
    for group in np.array_split(np.argsort(predicted), min(CALIBRATION_GROUPS, len(predicted))):
        means = [f"{values[group].mean():.6g}" for values in (predicted, true, errors)]
        rows.append([*means, f"{len(group):,}"])
    hint = "The rows in equal groups, from the lowest predictions to the highest. The first two means should agree."
    return section("Calibration", hint, table(["predicted", "true", "absolute error", "rows"], rows))


def _largest_errors(predicted: np.ndarray, true: np.ndarray, texts: list[Text]) -> Section:
    worst = np.argsort(-abs(predicted - true))[:MAX_MISTAKES]
    quoted = [quotation(f"labelled {true[row]:.6g}; predicted {predicted[row]:.6g}", texts[row]) for row in worst]
    return section("The largest errors", "It is often the given number that is wrong.", tag("ol", *quoted))
