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
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.svm import LinearSVC

    train_texts, train_labels = train
    dev_texts, dev_labels = dev
    train_features, dev_features = _features(train_texts, dev_texts, max_features)
    svm = LinearSVC(random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # scikit-learn warns of rare labels, and of slow convergence.
        if not multi_label:
            return float(svm.fit(train_features, train_labels).score(dev_features, dev_labels))
        binarizer = MultiLabelBinarizer()
        one_per_label = OneVsRestClassifier(svm).fit(train_features, binarizer.fit_transform(train_labels))
    chosen = one_per_label.predict(dev_features).reshape(len(dev_texts), -1)  # [rows, labels], also for one label
    return _micro_f1(dev_labels, binarizer.inverse_transform(chosen))


def tf_idf_regression(train: Rows, dev: Rows, *, max_features: int | None = None) -> float:
    """The R² on `dev` of a ridge regression, trained on the TF-IDF of `train`'s words and bigrams. Needs scikit-learn.

    `train` and `dev` are each (texts, numbers), and a text is a string or a pair of strings. `max_features` keeps only
    so many of the commonest words and bigrams. Raises ValueError if the training texts have no words.
    """
    from sklearn.linear_model import Ridge

    train_texts, train_values = train
    dev_texts, dev_values = dev
    train_features, dev_features = _features(train_texts, dev_texts, max_features)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # scikit-learn warns that one row has no R².
        return float(Ridge().fit(train_features, train_values).score(dev_features, dev_values))


def _features(train_texts: Texts, dev_texts: Texts, max_features: int | None) -> tuple["csr_matrix", "csr_matrix"]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_features=max_features, token_pattern=WORD)
    train_features = vectorizer.fit_transform(map(as_one_string, train_texts))  # [rows, features]
    return train_features, vectorizer.transform(map(as_one_string, dev_texts))


def as_one_string(text: str | tuple[str, str]) -> str:
    return text if isinstance(text, str) else " ".join(text)


def _micro_f1(true_rows: Sequence[Sequence[object]], chosen_rows: Sequence[Sequence[object]]) -> float:
    """A true label that no training row had counts as missed."""
    hits = 0
    total = 0
    for true, chosen in zip(true_rows, chosen_rows, strict=True):
        hits += len(set(true) & set(chosen))
        total += len(set(true)) + len(chosen)
    return 2 * hits / max(1, total)
