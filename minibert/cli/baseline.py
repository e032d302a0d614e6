"""The baseline that `train` shows beside its dev score: TF-IDF on the rows that the model trained on."""

import importlib.util
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..data.labels import Labels
from ..data.rows import Split
from ..evaluation.baseline import as_one_string, tf_idf_classification, tf_idf_regression

# These limits keep the baseline to seconds.
MAX_ROWS = 50_000
MAX_CHARACTERS = 10_000
MAX_LABELS = 1000
MAX_FEATURES = 200_000
MAX_WEIGHTS = 20_000_000


def baseline(model: Any, task: str, train: Split, dev: Split | None) -> dict[str, float] | None:
    """None without scikit-learn or dev rows, and where it would be slow or mean nothing."""
    if task == "tag" or not model.dev_scores_ or not importlib.util.find_spec("sklearn"):
        return None
    if len(getattr(model, "classes_", ())) > MAX_LABELS:
        return None
    train_rows = np.setdiff1d(np.arange(len(train.texts)), model.dev_rows_)
    sample = np.random.default_rng(0).permutation(train_rows)[:MAX_ROWS]
    dev = _pick(dev, range(len(dev.texts))) if dev else _pick(train, model.dev_rows_)
    train = _pick(train, sample)
    try:
        if task == "regress":
            scores = {"r2": tf_idf_regression(train, dev, max_features=MAX_FEATURES)}
        else:
            scores = _classify(Labels(model.class_names_, multi_label=model.thresholds_ is not None), train, dev)
    except ValueError:  # The texts have no words, or only one label.
        return None
    return scores | {"train_rows": len(sample), "is_sample": len(sample) < len(train_rows)}


def _pick(split: Split, rows: Iterable[int]) -> Split:
    """Those rows, with each text cut to the limit."""
    picked = Split([], [])
    for row in rows:
        picked.texts.append(as_one_string(split.texts[row])[:MAX_CHARACTERS])
        picked.labels.append(split.labels[row])
    return picked


def _classify(known: Labels, train: Split, dev: Split) -> dict[str, float]:
    """The labels become the model's own indices, so that two spellings of one label are one here too."""

    def encoded(split: Split) -> Split:
        indices, _ = known.encode(split.labels)
        return Split(split.texts, indices if known.multi_label else [index for (index,) in indices])

    features = min(MAX_FEATURES, MAX_WEIGHTS // len(known.classes))
    score = tf_idf_classification(encoded(train), encoded(dev), multi_label=known.multi_label, max_features=features)
    return {"micro_f1" if known.multi_label else "accuracy": score}
