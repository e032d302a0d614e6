"""`make study-defaults`: train with no options and with the papers' recipe, wherever there is no record yet."""

import argparse
import itertools
import time
import warnings
from pathlib import Path
from typing import Any

from minibert import MinibertError

from ..report import defaults
from ..report.markdown import table
from ..runner import records
from ..runner.machine import commit, hardware
from ..runner.records import Record
from ..runner.speaking import say
from .contenders import MODELS, RECIPES, TF_IDF, estimator, tf_idf_score
from .problems import PROBLEMS

CONFIRMED_ON = {"problems": ("trec", "sst5", "reuters"), "rows": (300, 1000)}  # all that BERT-base is run on


def plan(args: argparse.Namespace) -> list[Record]:
    """The cheapest runs first."""
    runs = []
    for model, rows, problem in itertools.product((TF_IDF, *args.models), args.rows, args.problems):
        about = {"problem": problem, "rows": rows, "model": model}
        if model == TF_IDF:
            runs += [about] * PROBLEMS[problem].has_tf_idf
        elif model != "base" or problem in CONFIRMED_ON["problems"] and rows in CONFIRMED_ON["rows"]:
            runs += [about | {"recipe": recipe, "seed": seed} for seed in args.seeds for recipe in args.recipes]
    return runs


def run(about: Record, device: str) -> Record:
    problem, started = PROBLEMS[about["problem"]], time.process_time()
    train, dev = problem.rows(about["rows"])
    found: dict[str, Any] = {"train_rows": len(train[0]), "dev_rows": len(dev[0])}
    if about["model"] == TF_IDF:
        found["score"] = tf_idf_score(problem, train, dev)
    else:
        model = estimator(problem, about["model"], about["recipe"], seed=about["seed"], device=device).fit(*train)
        found |= {"score": model.score(*dev), "settings": model.recipe_}
    cost = {"cpu_seconds": round(time.process_time() - started, 1), "hardware": hardware(device), "commit": commit()}
    return about | found | cost


def main(argv: list[str] | None = None) -> None:
    def listed(kind: Any) -> Any:
        return lambda text: [kind(each) for each in text.replace(",", " ").split()]

    parser = argparse.ArgumentParser(prog="python -m experiments.defaults", description=__doc__)
    parser.add_argument("--problems", type=listed(str), default=list(PROBLEMS))
    parser.add_argument("--models", type=listed(str), default=list(MODELS))
    parser.add_argument("--rows", type=listed(lambda n: None if n == "all" else int(n)), default=[100, 300, 1000, None])
    parser.add_argument("--seeds", type=listed(int), default=[0, 1, 2])
    parser.add_argument("--recipes", type=listed(str), default=list(RECIPES))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--records", type=Path, default=Path("runs/defaults.jsonl"))
    args = parser.parse_args(argv)
    for given, known in ((args.problems, PROBLEMS), (args.models, MODELS), (args.recipes, RECIPES)):
        if unknown := set(given) - set(known):
            parser.error(f"there is no {min(unknown)!r}: choose among {', '.join(known)}")
    for about in plan(args):
        if records.matching(records.read(args.records), about):
            continue
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of cut texts, and of models that learn nothing
                records.append(args.records, record := run(about, args.device))
        except MinibertError as error:
            say(f"{about['problem']} is not run: {error}")
        else:
            say(f"{', '.join(map(str, about.values()))}: {record['score']:.3f}")
    print(table(defaults.rows(records.read(args.records))))


if __name__ == "__main__":
    main()
