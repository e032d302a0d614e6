"""The defaults beside TF-IDF and the papers' recipe: which runs there are, how one is run, and the table of them."""

import argparse
import itertools
import statistics
import time
from collections import defaultdict

from minibert import Regressor, Tagger
from minibert.evaluation import tf_idf_classification, tf_idf_regression

from ..papers.cells import full_recipe
from ..papers.scales import MINI_LM, TINY, Options
from ..report.markdown import Rows
from ..runner.machine import provenance
from ..runner.records import Record, all_matching
from .problems import PROBLEMS, Problem

Case = tuple[str, int]  # a problem, and a number of training rows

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
    """A row for each model and case."""
    table = [["Model", "Problem", "Rows", "Seeds", TF_IDF, "The papers' recipe", "Defaults"]]
    tf_idf = _mean_scores(done, model=TF_IDF)
    for model in MODELS:
        papers = _mean_scores(done, model=model, recipe="papers")
        ours = _mean_scores(done, model=model, recipe="default")
        for case in sorted(ours):
            problem, count = case
            seeds = all_matching(done, {"model": model, "recipe": "default", "problem": problem, "train_rows": count})
            scores = [f"{means[case]:.1f}" if case in means else "" for means in (tf_idf, papers, ours)]
            table.append([model, PROBLEMS[problem].title, f"{count:,}", str(len(seeds)), *scores])
    return table


def summary(done: list[Record]) -> Rows:
    """A row for each model: its median lead over the other two, and the problems on which TF-IDF is ahead."""
    table = [["Model", "Cases", f"Lead over {TF_IDF}", "Over the papers' recipe", f"Behind {TF_IDF} on"]]
    for model in MODELS:
        ours = _mean_scores(done, model=model, recipe="default")
        over_tf_idf = _leads(ours, _mean_scores(done, model=TF_IDF))
        over_papers = _leads(ours, _mean_scores(done, model=model, recipe="papers"))
        medians = [f"{statistics.median(leads.values()):+.1f}" if leads else "" for leads in (over_tf_idf, over_papers)]
        behind = [f"`{problem}`" for (problem, _), lead in over_tf_idf.items() if lead < 0]
        table.append([model, str(len(ours)), *medians, ", ".join(sorted(set(behind)))])
    return table


def _mean_scores(done: list[Record], **wanted: str) -> dict[Case, float]:
    """Each case's score in percent, as a mean over its seeds."""
    scores = defaultdict(list)
    for record in all_matching(done, wanted):
        scores[record["problem"], record["train_rows"]].append(100 * record["score"])
    return {case: statistics.mean(seeds) for case, seeds in scores.items()}


def _leads(ours: dict[Case, float], theirs: dict[Case, float]) -> dict[Case, float]:
    return {case: score - theirs[case] for case, score in ours.items() if case in theirs}
