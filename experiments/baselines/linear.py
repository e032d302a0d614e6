"""DocBERT's two linear baselines, LR and SVM: scikit-learn's defaults on TF-IDF, one label against the rest.

This is the paper's recipe, on single words. The baseline of `minibert.evaluation` is another, with bigrams.
"""

import warnings

from ..papers.cells import Cell
from ..runner.records import Record
from ..runner.samples import Split, sample
from .scoring import all_labels, results


class LinearModel:
    def __init__(self, cell: Cell) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.preprocessing import MultiLabelBinarizer
        from sklearn.svm import LinearSVC

        kind = LogisticRegression if cell.model == "LR" else LinearSVC
        self.vectorizer = TfidfVectorizer(**cell.options.get("tfidf", {}))
        self.classifier = OneVsRestClassifier(kind(random_state=cell.seed, **cell.options.get("linear", {})))
        self.binarizer = MultiLabelBinarizer(classes=all_labels(cell)) if cell.options["multi_label"] else None

    def fit(self, train: Split) -> None:
        features = self.vectorizer.fit_transform(train.texts)
        truth = self.binarizer.fit_transform(train.labels) if self.binarizer else train.labels
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Label not")  # A rare label may have no training row.
            self.classifier.fit(features, truth)

    def predict(self, texts: list[str]) -> list:
        chosen = self.classifier.predict(self.vectorizer.transform(texts))
        if self.binarizer:
            return [list(labels) for labels in self.binarizer.inverse_transform(chosen)]
        return chosen.tolist()

    def count_parameters(self) -> int:
        """A label with no training row has no model, and so no weights."""
        return sum(model.coef_.size + 1 for model in self.classifier.estimators_ if hasattr(model, "coef_"))


def run_linear(cell: Cell) -> Record:
    model = LinearModel(cell)
    model.fit(sample(cell, "train"))
    return results(cell, model.predict)
