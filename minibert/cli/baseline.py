"""The baseline that `train` shows beside its scores: TF-IDF on the rows that the model trained on."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from ..api.classifier import Classifier
from ..api.estimator import Estimator
from ..data.labels import Labels
from ..data.rows import Split, select
from ..evaluation.baseline import LinearSVM, Texts, TfIdf, as_one_string, label_score
from ..tasks.intervals import Interval, sampled_number_intervals, share_interval
from ..tasks.regression import regression_scores

# These limits keep the baseline to seconds. It trains on fewer rows where they are passed, but never on part of a text.
MAX_ROWS = 50_000
MAX_CHARACTERS = 20_000_000
MAX_LABELS = 1000
MAX_FEATURES = 200_000
MAX_WEIGHTS = 20_000_000
# A few short texts have hardly a word in common, so their words' parts are features too.
FEW_CHARACTERS = 500_000
SHORT_TEXT = 1000

Scorer = Callable[[Split], tuple[float, Interval]]  # by the task's usual metric
Trainer = Callable[[Any, Split], Scorer | None]  # from (estimator, training rows)


def baseline(
    train: Trainer, metric: str, model: Estimator, rows: Split, dev: Split | None, test: Split | None
) -> dict[str, Any] | None:
    """None without scikit-learn or rows to score, and where it would be slow or mean nothing."""
    if not (dev or test) or not importlib.util.find_spec("sklearn"):
        return None
    train_rows = np.setdiff1d(np.arange(len(rows.texts)), model.dev_rows_)
    sample = np.random.default_rng(0).permutation(train_rows)[:MAX_ROWS]
    characters = np.cumsum([len(as_one_string(rows.texts[row])) for row in sample])
    sample = sample[characters <= MAX_CHARACTERS]
    try:
        scorer = train(model, select(rows, sample))
    except ValueError:  # The texts have no words, or only one label.
        return None
    if scorer is None:
        return None

    def scores(split: Split) -> dict[str, Any]:
        score, interval = scorer(split)
        return {metric: score, "intervals": {metric: interval}}

    result = scores(dev) if dev else {}
    result |= {"train_rows": len(sample), "is_sample": len(sample) < len(train_rows)}
    return result | {"test": scores(test) if test else None}


def train_ridge(model: Estimator, train: Split) -> Scorer:
    from sklearn.linear_model import Ridge

    features = _features(train.texts, MAX_FEATURES)
    ridge = Ridge().fit(features.of_training, train.labels)

    def score(split: Split) -> tuple[float, Interval]:
        predicted, true = ridge.predict(features.of(split.texts)), np.array(split.labels)
        r2 = regression_scores(predicted, true, np.ones(len(true)))["r2"]
        return r2, sampled_number_intervals(lambda rows: predicted[rows], true, {"r2": r2})["r2"]

    return score


def train_svm(model: Classifier, train: Split) -> Scorer | None:
    if len(model.classes_) > MAX_LABELS:
        return None
    known = Labels(list(model.class_names_), multi_label=model.thresholds_ is not None)

    def encoded(split: Split) -> list:
        """The model's own indices, so that two spellings of one label are one here too."""
        indices, _ = known.encode(split.labels)
        return indices if known.multi_label else [index for (index,) in indices]

    features = _features(train.texts, min(MAX_FEATURES, MAX_WEIGHTS // len(known.classes)))
    labels = encoded(train)
    svm = LinearSVM(features.of_training, labels, known.multi_label)
    # With few rows, the SVM of each label says no to nearly every text, though no training row is without a label.
    at_least_one = () not in labels

    def score(split: Split) -> tuple[float, Interval]:
        true = encoded(split)
        value = label_score(true, svm.predict(features.of(split.texts), at_least_one), known.multi_label)
        cases = min(len(true), sum(map(len, true))) if known.multi_label else len(true)
        return value, share_interval(value, cases)

    return score


def _features(texts: Texts, limit: int) -> TfIdf:
    characters = sum(len(as_one_string(text)) for text in texts)
    are_few_and_short = characters <= min(FEW_CHARACTERS, SHORT_TEXT * len(texts))
    # Words that every text has, such as a form's, are left out. They would drown the few that tell long texts apart.
    return TfIdf(texts, with_characters=are_few_and_short, max_features=limit, max_df=max(1, len(texts) - 1))
