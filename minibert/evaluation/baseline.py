"""What TF-IDF and a linear model score on the same dev rows. A BERT that does no better is not worth its cost."""

import importlib.util
import warnings
from typing import Any

import numpy as np

from ..data.labels import Labels, to_matrix
from ..data.tables import Split

MAX_ROWS = 50_000  # a sample of so many is trained on, which takes seconds
MAX_LABELS = 1000
MAX_WEIGHTS = 20_000_000
UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character counts as a word
WORD = rf"[{UNSPACED}]|[^\W{UNSPACED}]{{2,}}"


def baseline(model: Any, task: str, train: Split, dev: Split | None) -> dict[str, Any] | None:
    """None without scikit-learn or dev rows, and where it would be slow or mean nothing."""
    has_too_many = len(getattr(model, "classes_", ())) > MAX_LABELS
    if task == "tag" or has_too_many or not model.dev_scores_ or not importlib.util.find_spec("sklearn"):
        return None
    rows = np.setdiff1d(np.arange(len(train.texts)), model.dev_rows_)
    dev, sample = dev or _pick(train, model.dev_rows_), np.random.default_rng(0).permutation(rows)[:MAX_ROWS]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of rare labels, and slow convergence
        try:
            scores = (_regress if task == "regress" else _classify)(model, _pick(train, sample), dev)
        except ValueError:  # the texts have no words, or only one label
            return None
    return scores | {"train_rows": len(sample), "is_sample": len(sample) < len(rows)}


def _pick(split: Split, rows: np.ndarray) -> Split:
    return Split(*([column[row] for row in rows] for column in split))


def _features(train: Split, dev: Split, outputs: int) -> tuple[Any, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    first, second = ([t if isinstance(t, str) else " ".join(t) for t in split.texts] for split in (train, dev))
    size = min(200_000, MAX_WEIGHTS // outputs)
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_features=size, token_pattern=WORD)
    return vectorizer.fit_transform(text[:10_000] for text in first), vectorizer.transform(
        text[:10_000] for text in second
    )


def _regress(model: Any, train: Split, dev: Split) -> dict[str, float]:
    from sklearn.linear_model import Ridge

    x, dev_x = _features(train, dev, 1)
    return {"r2": Ridge().fit(x, train.labels).score(dev_x, dev.labels)}


def _classify(model: Any, train: Split, dev: Split) -> dict[str, float]:
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import LinearSVC

    known = Labels(model.class_names_, multi_label=model.thresholds_ is not None)
    (truth, _), (dev_truth, _) = known.encode(train.labels), known.encode(dev.labels)
    (x, dev_x), svm = _features(train, dev, len(known.classes)), LinearSVC(random_state=0)
    if not known.multi_label:
        chosen = svm.fit(x, [label for (label,) in truth]).predict(dev_x)
        return {"accuracy": float(np.mean(chosen == [label for (label,) in dev_truth]))}
    chosen = (
        OneVsRestClassifier(svm).fit(x, to_matrix(truth, len(known.classes))).predict(dev_x).reshape(len(dev_truth), -1)
    )
    hits = sum(row[label] for row, true in zip(chosen, dev_truth, strict=True) for label in true if label < len(row))
    return {"micro_f1": float(2 * hits / max(1, chosen.sum() + sum(map(len, dev_truth))))}
