"""DocBERT's two baselines: scikit-learn's defaults on tf-idf, one label against the rest."""

import warnings
from typing import Any

from ..papers.cells import Cell
from ..runner.samples import SPLITS, sample


def run_baseline(cell: Cell) -> dict[str, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import accuracy_score, f1_score, precision_score
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.svm import LinearSVC

    splits: dict[str, Any] = {split: sample(cell, split) for split in SPLITS}
    if cell.options["multi_label"]:
        binarizer = MultiLabelBinarizer().fit(row for _, labels in splits.values() for row in labels)
        splits = {split: (texts, binarizer.transform(labels)) for split, (texts, labels) in splits.items()}
    linear = LogisticRegression() if cell.model == "LR" else LinearSVC(random_state=cell.seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Label not")  # a rare label may have no training row
        model = make_pipeline(TfidfVectorizer(), OneVsRestClassifier(linear)).fit(*splits["train"])

    def scores(split: str) -> dict[str, float]:
        truth, chosen = splits[split][1], model.predict(splits[split][0])
        return {
            "rows": len(truth),
            "accuracy": accuracy_score(truth, chosen),
            "macro_f1": f1_score(truth, chosen, average="macro", zero_division=0),
            "macro_precision": precision_score(truth, chosen, average="macro", zero_division=0),
            "micro_f1": f1_score(truth, chosen, average="micro"),
        }

    return scores("test") | {f"dev_{name}": scores("dev")[name] for name in ("accuracy", "micro_f1")}
