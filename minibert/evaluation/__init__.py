"""What tells whether a score is good, and can be believed: baselines, confidence intervals and the report."""

from ..tasks.intervals import wilson_interval
from .baseline import tf_idf_classification, tf_idf_regression

__all__ = ["tf_idf_classification", "tf_idf_regression", "wilson_interval"]
