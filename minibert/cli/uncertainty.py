"""The 95% intervals that the commands give with a model's scores."""

import numpy as np

from ..api.estimator import Estimator
from ..api.regressor import Regressor
from ..data.rows import Split, select
from ..errors import silent
from ..tasks.intervals import Interval, label_intervals, sampled_number_intervals
from ..tasks.task import Scores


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
