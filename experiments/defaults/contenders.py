"""What the defaults are held against: TF-IDF with a linear model, and the papers' recipe."""

from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from minibert import Regressor

from ..papers.cells import in_full
from ..papers.scales import MINI_LM, TINY
from ..runner.bert_data import Split
from .problems import Problem

TF_IDF = "TF-IDF"
MODELS = {"tiny": TINY, "MiniLM": MINI_LM, "base": "bert-base-uncased"}
RECIPES = ("papers", "default")


def estimator(problem: Problem, model: str, recipe: str, **more: Any) -> Any:
    options = problem.options | more
    if recipe == "papers":  # but for a multi-label head, where the paper's learns nothing in three epochs
        whole = in_full(options | {"epochs": 3, "lr": 2e-5}, MODELS[model])
        options = {name: value for name, value in whole.items() if name in problem.estimator().get_params()}
    return problem.estimator(MODELS[model], quiet=True, **options)


def tf_idf_score(problem: Problem, train: Split, dev: Split) -> float:
    """The metric is that of the estimator's `score`."""
    first, second = ([text if isinstance(text, str) else " ".join(text) for text in each[0]] for each in (train, dev))
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(first)
    x, dev_x, svm = words.transform(first), words.transform(second), LinearSVC(random_state=0)
    if "multi_label" not in problem.options:
        return float((Ridge() if problem.estimator is Regressor else svm).fit(x, train[1]).score(dev_x, dev[1]))
    matrix = MultiLabelBinarizer().fit([*train[1], *dev[1]]).transform
    chosen = OneVsRestClassifier(svm).fit(x, matrix(train[1])).predict(dev_x)
    return float(f1_score(matrix(dev[1]), chosen, average="micro"))
