"""What TF-IDF and a linear model score. A BERT that does no better is not worth its cost.

scikit-learn is an extra, so each function imports it on use.
"""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character counts as a word
WORD = rf"[{UNSPACED}]|[^\W{UNSPACED}]{{2,}}"

Texts = Sequence[str | tuple[str, str]]
Rows = tuple[Texts, Sequence[Any]]  # the texts, and their labels


def tf_idf_classification(
    train: Rows, dev: Rows, *, multi_label: bool = False, max_features: int | None = None
) -> float:
    """The accuracy on `dev` of a linear SVM, trained on the TF-IDF of `train`'s words and bigrams. Needs scikit-learn.

    `train` and `dev` are each (texts, labels), and a text is a string or a pair of strings. With `multi_label`, each
    row has a list of labels, and the score is micro F1. `max_features` keeps only so many of the commonest words and
    bigrams. Raises ValueError if the training texts have no words, or their rows all have the same single label.
    """
    (train_texts, train_labels), (dev_texts, dev_labels) = train, dev
    features = TfIdf(train_texts, max_features=max_features)
    svm = LinearSVM(features.of_training, train_labels, multi_label)
    return label_score(dev_labels, svm.predict(features.of(dev_texts)), multi_label)


def tf_idf_regression(train: Rows, dev: Rows, *, max_features: int | None = None) -> float:
    """The R² on `dev` of a ridge regression, trained on the TF-IDF of `train`'s words and bigrams. Needs scikit-learn.

    `train` and `dev` are each (texts, numbers), and a text is a string or a pair of strings. `max_features` keeps only
    so many of the commonest words and bigrams. Raises ValueError if the training texts have no words.
    """
    from sklearn.linear_model import Ridge

    (train_texts, train_values), (dev_texts, dev_values) = train, dev
    features = TfIdf(train_texts, max_features=max_features)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # scikit-learn warns that one row has no R².
        return float(Ridge().fit(features.of_training, train_values).score(features.of(dev_texts), dev_values))


class TfIdf:
    """Texts as [texts, features]: their words and bigrams, and perhaps the runs of characters inside their words."""

    def __init__(self, training_texts: Texts, *, with_characters: bool = False, **limits: float | None) -> None:
        """`limits` are `TfidfVectorizer`'s, such as `max_features`."""
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_union

        shared = {"sublinear_tf": True, **limits}
        self.vectorizer = TfidfVectorizer(ngram_range=(1, 2), token_pattern=WORD, **shared)
        if with_characters:
            characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **shared)
            self.vectorizer = make_union(self.vectorizer, characters)
        self.of_training: csr_matrix = self.vectorizer.fit_transform(list(map(as_one_string, training_texts)))

    def of(self, texts: Texts) -> "csr_matrix":
        return self.vectorizer.transform(list(map(as_one_string, texts)))


class LinearSVM:
    """With `multi_label`, there is one for each label, and a row's labels are a list."""

    def __init__(self, features: "csr_matrix", labels: Sequence[Any], multi_label: bool) -> None:
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.preprocessing import MultiLabelBinarizer
        from sklearn.svm import LinearSVC

        self.model = LinearSVC(random_state=0)
        self.binarizer = MultiLabelBinarizer() if multi_label else None
        if self.binarizer:
            self.model = OneVsRestClassifier(self.model)
            labels = self.binarizer.fit_transform(labels)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # scikit-learn warns of rare labels, and of slow convergence.
            self.model.fit(features, labels)

    def predict(self, features: "csr_matrix", at_least_one: bool = False) -> list[Any]:
        """With `at_least_one`, a row whose every label falls short still gets the likeliest."""
        chosen = self.model.predict(features)
        if not self.binarizer:
            return chosen.tolist()
        rows = features.shape[0]
        chosen = chosen.reshape(rows, -1)  # [rows, labels], also for one label
        if at_least_one:
            is_empty = ~chosen.any(axis=1)
            likeliest = self.model.decision_function(features).reshape(rows, -1).argmax(axis=1)
            chosen[is_empty, likeliest[is_empty]] = 1
        return self.binarizer.inverse_transform(chosen)


def as_one_string(text: str | tuple[str, str]) -> str:
    return text if isinstance(text, str) else " ".join(text)


def label_score(true_rows: Sequence[Any], chosen_rows: Sequence[Any], multi_label: bool) -> float:
    """Accuracy, or with `multi_label` micro F1."""
    if multi_label:
        return _micro_f1(true_rows, chosen_rows)
    return sum(bool(true == chosen) for true, chosen in zip(true_rows, chosen_rows, strict=True)) / len(chosen_rows)


def _micro_f1(true_rows: Sequence[Sequence[object]], chosen_rows: Sequence[Sequence[object]]) -> float:
    """A true label that no training row had counts as missed."""
    hits = 0
    total = 0
    for true, chosen in zip(true_rows, chosen_rows, strict=True):
        hits += len(set(true) & set(chosen))
        total += len(set(true)) + len(chosen)
    return 2 * hits / max(1, total)
