"""The baseline that `train` shows beside its dev score: TF-IDF on the rows that the model trained on."""

import importlib.util
from collections.abc import Callable, Iterable

import numpy as np

from ..api.classifier import Classifier
from ..api.estimator import Estimator
from ..data.labels import Labels
from ..data.rows import Split
from ..evaluation.baseline import as_one_string, tf_idf_classification, tf_idf_regression

# These limits keep the baseline to seconds.
MAX_ROWS = 50_000
MAX_CHARACTERS = 10_000
MAX_LABELS = 1000
MAX_FEATURES = 200_000
MAX_WEIGHTS = 20_000_000


def baseline(
    linear_score: Callable[..., float | None], metric: str, model: Estimator, rows: Split, dev: Split | None
) -> dict[str, float] | None:
    """None without scikit-learn or dev rows, and where it would be slow or mean nothing."""
    if not model.dev_scores_ or not importlib.util.find_spec("sklearn"):
        return None
    train_rows = np.setdiff1d(np.arange(len(rows.texts)), model.dev_rows_)
    sample = np.random.default_rng(0).permutation(train_rows)[:MAX_ROWS]
    dev = _pick(dev, range(len(dev.texts))) if dev else _pick(rows, model.dev_rows_)
    try:
        score = linear_score(model, _pick(rows, sample), dev)
    except ValueError:  # The texts have no words, or only one label.
        return None
    if score is None:
        return None
    return {metric: score, "train_rows": len(sample), "is_sample": len(sample) < len(train_rows)}


def regression_score(model: Estimator, train: Split, dev: Split) -> float:
    return tf_idf_regression(train, dev, max_features=MAX_FEATURES)


def classification_score(model: Classifier, train: Split, dev: Split) -> float | None:
    """The labels become the model's own indices, so that two spellings of one label are one here too."""
    if len(model.classes_) > MAX_LABELS:
        return None
    known = Labels(list(model.class_names_), multi_label=model.thresholds_ is not None)

    def encoded(split: Split) -> Split:
        indices, _ = known.encode(split.labels)
        return Split(split.texts, indices if known.multi_label else [index for (index,) in indices])

    features = min(MAX_FEATURES, MAX_WEIGHTS // len(known.classes))
    return tf_idf_classification(encoded(train), encoded(dev), multi_label=known.multi_label, max_features=features)


def _pick(split: Split, rows: Iterable[int]) -> Split:
    """Those rows, with each text cut to the limit."""
    picked = Split([], [])
    for row in rows:
        picked.texts.append(as_one_string(split.texts[row])[:MAX_CHARACTERS])
        picked.labels.append(split.labels[row])
    return picked
