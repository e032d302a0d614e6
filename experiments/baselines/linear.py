"""DocBERT's two linear baselines: scikit-learn's defaults on tf-idf, one label against the rest."""

import warnings
from typing import Any

from ..papers.cells import Cell
from ..runner.samples import SPLITS, sample
from .scoring import results, scores


def linear_splits(cell: Cell) -> dict[str, Any]:
    splits = {split: sample(cell, split) for split in SPLITS}
    if not cell.options["multi_label"]:
        return splits
    binarizer = _binarizer(cell)
    return {split: (texts, binarizer.transform(labels)) for split, (texts, labels) in splits.items()}


def fit_linear(cell: Cell, texts: list[str], truth: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    linear = (LogisticRegression if cell.model == "LR" else LinearSVC)(random_state=cell.seed)
    model = make_pipeline(TfidfVectorizer(), OneVsRestClassifier(linear))
    model[0].set_params(**cell.options.get("tfidf", {}))
    linear.set_params(**cell.options.get("linear", {}))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Label not")  # a rare label may have no training row
        return model.fit(texts, truth)


def run_linear(cell: Cell) -> dict[str, Any]:
    splits = linear_splits(cell)
    model = fit_linear(cell, *splits.pop("train"))
    (dev_texts, dev_truth), (texts, truth) = splits.values()
    chosen = model.predict(texts)
    answers = _binarizer(cell).inverse_transform(chosen) if cell.options["multi_label"] else chosen.tolist()
    return results(scores(dev_truth, model.predict(dev_texts)), scores(truth, chosen), answers)


def _binarizer(cell: Cell) -> Any:
    from sklearn.preprocessing import MultiLabelBinarizer

    return MultiLabelBinarizer().fit(row for split in SPLITS for row in sample(cell, split)[1])
