"""The defaults beside TF-IDF and the papers' recipe: which runs there are, how one is run, and the table of them."""

import argparse
import itertools
import statistics
import time

from minibert import Regressor, Tagger
from minibert.evaluation import tf_idf_classification, tf_idf_regression

from ..papers.cells import full_recipe
from ..papers.scales import MINI_LM, TINY, Options
from ..report.markdown import Rows
from ..runner.machine import provenance
from ..runner.records import Record
from .problems import PROBLEMS, Problem

TF_IDF = "TF-IDF"
MODELS = {"tiny": TINY, "MiniLM": MINI_LM, "base": "bert-base-uncased"}
RECIPES = ("papers", "default")
# BERT-base is slow, so it is run on only these.
BASE_PROBLEMS = ("trec", "sst5", "reuters")
BASE_ROWS = (300, 1000)


def plan(args: argparse.Namespace) -> list[Record]:
    """The fields that name each run, the cheapest first."""
    runs = []
    for rows, problem in itertools.product(args.rows, args.problems):
        if PROBLEMS[problem].estimator is not Tagger:
            runs.append({"problem": problem, "rows": rows, "model": TF_IDF})
    cases = itertools.product(args.models, args.rows, args.problems, args.seeds, args.recipes)
    for model, rows, problem, seed, recipe in cases:
        if model != "base" or (problem in BASE_PROBLEMS and rows in BASE_ROWS):
            runs.append({"problem": problem, "rows": rows, "model": model, "recipe": recipe, "seed": seed})
    return runs


def run(about: Record, device: str) -> Record:
    started = time.process_time()
    problem = PROBLEMS[about["problem"]]
    train, dev = problem.splits(about["rows"])
    record = about | {"train_rows": len(train.texts), "dev_rows": len(dev.texts)}
    if about["model"] != TF_IDF:
        model = MODELS[about["model"]]
        options = _papers_options(problem, model) if about["recipe"] == "papers" else problem.options
        estimator = problem.estimator(model, seed=about["seed"], device=device, quiet=True, **options)
        estimator.fit(train.texts, train.labels)
        record["score"] = estimator.score(dev.texts, dev.labels)
        record["settings"] = estimator.recipe_
    elif problem.estimator is Regressor:
        record["score"] = tf_idf_regression(train, dev)
    else:
        record["score"] = tf_idf_classification(train, dev, multi_label="multi_label" in problem.options)
    record["cpu_seconds"] = round(time.process_time() - started, 1)
    return record | provenance(device)


def _papers_options(problem: Problem, model: str) -> Options:
    """The papers' recipe, but with minibert's multi-label head, since theirs learns nothing in three epochs."""
    recipe = full_recipe(problem.options | {"epochs": 3, "lr": 2e-5}, model)
    accepted = problem.estimator().get_params()
    return {name: value for name, value in recipe.items() if name in accepted}


def rows(done: list[Record]) -> Rows:
    def scores(**wanted: object) -> list[float]:
        return [100 * record["score"] for record in done if wanted.items() <= record.items()]

    table = [["Model", "Problem", "Rows", "Seeds", TF_IDF, "The papers' recipe", "Defaults", "Defaults, worst seed"]]
    for model, name in itertools.product(MODELS, PROBLEMS):
        for count in sorted({record["train_rows"] for record in done if record["problem"] == name}):
            ours = scores(problem=name, train_rows=count, model=model, recipe="default")
            if not ours:
                continue
            papers = scores(problem=name, train_rows=count, model=model, recipe="papers")
            tf_idf = scores(problem=name, train_rows=count, model=TF_IDF)
            means = [f"{statistics.mean(seeds):.1f}" if seeds else "" for seeds in (tf_idf, papers, ours)]
            worst = f"{min(ours):.1f}" if len(ours) > 1 else ""
            table.append([model, PROBLEMS[name].title, f"{count:,}", str(len(ours)), *means, worst])
    return table
