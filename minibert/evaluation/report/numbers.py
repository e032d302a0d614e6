"""A regressor's report."""

from typing import Any

import numpy as np

from ...tasks.regression import Regression, regression_scores
from ...tasks.tokenized import Truth
from .confusions import MISTAKES
from .markup import Html, quotations, section, shown, table
from .scores import resampled

TITLES = {"r2": "R²", "pearson": "Pearson", "spearman": "Spearman", "rmse": "RMSE", "mae": "mean absolute error"}
GROUPS = 10


def sections(task: Regression, texts: list[Any], truth: Truth, logits: np.ndarray, scored: dict) -> list[Html]:
    ours, true = task.values(logits), np.ravel(truth.rows)
    intervals = resampled(
        len(true), lambda drawn: regression_scores(ours[drawn > 0], true[drawn > 0], drawn[drawn > 0])
    )
    lines = [[title, f"{scored[key]:.4g}", "{:.4g} to {:.4g}".format(*intervals[key])] for key, title in TITLES.items()]
    errors, groups = abs(ours - true), np.array_split(np.argsort(ours), min(GROUPS, len(ours)))
    means = [[*(f"{each[rows].mean():.6g}" for each in (ours, true, errors)), f"{len(rows):,}"] for rows in groups]
    worst = np.argsort(-errors)[:MISTAKES]
    quoted = [(f"labelled {true[row]:.6g}; predicted {ours[row]:.6g}", shown(texts[row])) for row in worst]
    return [
        section(
            "Scores",
            "An interval covers the luck of which rows were drawn.",
            table(["score", "value", "95% interval"], lines),
        ),
        section(
            "Calibration",
            "The rows in equal groups, from the lowest predictions to the highest. The first two means should agree.",
            table(["predicted", "true", "absolute error", "rows"], means),
        ),
        section("The largest errors", "It is often the given number that is wrong.", quotations(quoted)),
    ]
