"""What the defaults are held against: TF-IDF with a linear model, and the papers' recipe."""

from typing import Any

from minibert import Regressor
from minibert.evaluation import tf_idf_classification, tf_idf_regression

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
    if problem.estimator is Regressor:
        return tf_idf_regression(train, dev)
    return tf_idf_classification(train, dev, multi_label="multi_label" in problem.options)
