"""The defaults' scores, beside TF-IDF's and those of the papers' recipe."""

import statistics

from ..defaults.contenders import MODELS, RECIPES, TF_IDF
from ..defaults.problems import PROBLEMS
from ..runner.records import Record


def rows(done: list[Record]) -> list[list[str]]:
    def scores(**wanted: object) -> list[float]:
        return [100 * each["score"] for each in done if wanted.items() <= each.items()]

    table = [["Model", "Problem", "Rows", "Seeds", TF_IDF, "The papers' recipe", "Defaults", "Defaults, worst seed"]]
    for model in MODELS:
        for name, problem in PROBLEMS.items():
            for count in sorted({each["train_rows"] for each in done if each["problem"] == name}):
                case = {"problem": name, "train_rows": count}
                papers, ours = (scores(**case, model=model, recipe=recipe) for recipe in RECIPES)
                if ours:
                    figures = [scores(**case, model=TF_IDF), papers, ours, [min(ours)] * (len(ours) > 1)]
                    means = [f"{statistics.mean(each):.1f}" if each else "" for each in figures]
                    table.append([model, problem.title, f"{count:,}", str(len(ours)), *means])
    return table
