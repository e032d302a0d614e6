"""What an update with rows of only some labels does to the others. It goes on where it was stopped.

A first model is trained without some labels. It is then updated, with no options, on rows of those and of a few of its
own. Both are scored on the dataset's dev split.
"""

import argparse
import shutil
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from minibert import Classifier, Regressor, Tagger

from .defaults.problems import bert_task, first_words, headlines
from .papers.bert import Estimator
from .papers.scales import TINY, Options
from .report.markdown import Rows, table
from .runner import records
from .runner.arguments import integers, parse_with_output, some_of
from .runner.machine import provenance
from .runner.records import Record
from .runner.samples import Split, whole_split
from .runner.speaking import exit_status, say

HIGH = 3.5  # On STS-B's scale of 0 to 5, about a third of the pairs score more.
ESTIMATORS: dict[str, type[Estimator]] = {
    "single": Classifier,
    "multi": Classifier,
    "tags": Tagger,
    "numbers": Regressor,
}


@dataclass(frozen=True)
class Scenario:
    title: str
    read: Callable[[str], Split]  # is given "train" or "dev"
    new: set[str]  # the labels that the first model lacks
    again: set[str]  # those of its own labels that the update has rows of
    rows: int  # for each label of the update
    kind: str = "single"  # a key of ESTIMATORS
    options: Options = field(default_factory=dict)  # of the first model
    is_older: bool = False  # If so, the folder loses its summary, and the update gains the earlier rows, as is advised.
    first: str = ""  # the scenario whose first model it shares

    def labels_of(self, target: str | float | list[str]) -> set[str]:
        if isinstance(target, float):
            return {"high" if target > HIGH else "low"}
        if self.kind == "tags":
            return {tag[2:] for tag in target if tag != "O"}
        return {target} if isinstance(target, str) else set(target)

    def with_only(self, labels: set[str], rows: Split) -> Split:
        """The rows as someone would label them who marks only these labels."""
        if self.kind in ("single", "numbers"):
            return rows
        if self.kind == "tags":
            return Split(rows.texts, [[tag if tag[2:] in labels else "O" for tag in row] for row in rows.labels])
        return Split(rows.texts, [[label for label in row if label in labels] for row in rows.labels])

    def without_new(self, rows: Split) -> Split:
        return rows.pick(row for row, target in enumerate(rows.labels) if not self.labels_of(target) & self.new)

    def training_rows(self, first_rows: int, first_seed: int, seed: int) -> tuple[Split, Split]:
        """The first model's rows and the update's, which have none in common unless it `is_older`."""
        whole = self.read("train")
        shuffled = np.random.default_rng(first_seed).permutation(len(whole.texts)).tolist()
        first = [row for row in shuffled if not self.labels_of(whole.labels[row]) & self.new][:first_rows]
        others = sorted(set(shuffled) - set(first))
        update = self._of_each(whole, others, self.new | self.again, self.rows, seed)
        if self.is_older:
            update += first
        return whole.pick(first), self.with_only(self.new | self.again, whole.pick(update))

    def _of_each(self, whole: Split, rows: list[int], labels: set[str], count: int, seed: int) -> list[int]:
        """Random `rows`, until each of the labels has `count`."""
        taken: Counter[str] = Counter()
        picked = []
        for row in np.random.default_rng([seed, 1]).permutation(rows).tolist():
            found = self.labels_of(whole.labels[row]) & labels
            if any(taken[label] < count for label in found):
                taken.update(found)
                picked.append(row)
        return picked


TREC = Scenario("TREC", partial(whole_split, "trec"), {"LOC"}, {"HUM"}, 60)
TOPICS = {"earn", "acq", "crude", "trade"}
MULTI_LABEL = {"multi_label": True}
SCENARIOS = {
    "trec": TREC,
    "trec-older": replace(TREC, title="TREC, with no summary", is_older=True, first="trec"),
    "trec-new": replace(TREC, title="TREC, the new label alone", new={"NUM"}, again=set(), rows=20),
    "trec-aa": replace(TREC, title="TREC under AA", options={"aux": "aa"}),
    "trec-awa": replace(TREC, title="TREC under AWA", options={"aux": "awa"}),
    "agnews": Scenario("AG News", partial(whole_split, "agnews"), {"Sports"}, {"World"}, 40),
    "headlines": Scenario("Reuters, many labels", headlines, {"coffee", "sugar"}, TOPICS, 20),
    "topics": Scenario(
        "Reuters, multi-label", first_words, {"coffee", "sugar"}, {"grain", "crude"}, 40, "multi", MULTI_LABEL
    ),
    "wnut17": Scenario("WNUT-17", partial(bert_task, "wnut17"), {"location"}, {"group"}, 60, "tags"),
    "stsb": Scenario("STS-B", partial(bert_task, "stsb"), set(), {"high"}, 200, "numbers"),
}


def measure(name: str, args: argparse.Namespace, first_seed: int, seed: int) -> Record:
    scenario = SCENARIOS[name]
    first_rows, update_rows = scenario.training_rows(args.rows, first_seed, seed)
    estimator = partial(ESTIMATORS[scenario.kind], device=args.device, quiet=True)
    folder = args.out / f"{scenario.first or name}-{Path(args.model).name}-{args.rows}-{args.epochs}-{first_seed}"
    first = estimator(args.model, epochs=args.epochs, seed=first_seed, **scenario.options)
    first.fit(*first_rows, out=folder, resume=True)
    if scenario.is_older:
        without_summary = shutil.ignore_patterns("head_inputs.npz")
        folder = shutil.copytree(folder, f"{folder}-older", ignore=without_summary, dirs_exist_ok=True)
    updated = estimator(folder, warm_start=True, seed=seed).fit(*update_rows)

    dev = scenario.read("dev")
    old_dev = scenario.without_new(dev)
    old_dev = old_dev.pick(old_dev.random_rows(args.dev_rows))
    scores = {"before": first.score(*old_dev), "after": updated.score(*old_dev), "recall": None}
    if scenario.new:
        new_dev = dev.pick(row for row, target in enumerate(dev.labels) if scenario.labels_of(target) & scenario.new)
        new_dev = new_dev.pick(new_dev.random_rows(args.dev_rows // 4))
        per_label = updated.evaluate(*new_dev)["per_entity" if scenario.kind == "tags" else "per_label"]
        scores["recall"] = float(np.mean([per_label[label]["recall"] for label in scenario.new]))
    return scores


def rows(done: list[Record]) -> Rows:
    groups: dict[tuple[str, str, int], list[Record]] = {}
    for record in done:
        groups.setdefault((record["model"], record["scenario"], record["rows"]), []).append(record)
    lines = [["Model", "Data", "First rows", "Seeds", "Old, before", "After", "Worst loss", "New, recall", "Lowest"]]
    for (model, name, size), runs in groups.items():
        before, after = (100 * np.array([run[key] for run in runs]) for key in ("before", "after"))
        figures = [f"{figure:.1f}" for figure in (before.mean(), after.mean(), (before - after).max())]
        recalls = [100 * run["recall"] for run in runs if run["recall"] is not None]
        figures += [f"{np.mean(recalls):.1f}", f"{min(recalls):.1f}"] if recalls else ["", ""]
        lines.append([Path(model).name, SCENARIOS[name].title, f"{size:,}", str(len(runs)), *figures])
    return lines


def summary(done: list[Record]) -> Rows:
    """A row for each model, over all its updates."""
    lines = [["Model", "First rows", "Updates", "Points lost: median", "Worst", "Recall: median", "Lowest"]]
    for model in dict.fromkeys(record["model"] for record in done):
        runs = records.all_matching(done, {"model": model})
        losses = [100 * (run["before"] - run["after"]) for run in runs]
        recalls = [100 * run["recall"] for run in runs if run["recall"] is not None]
        figures = [np.median(losses), max(losses), np.median(recalls), min(recalls)]
        first_rows = " or ".join(f"{rows:,}" for rows in sorted({run["rows"] for run in runs}))
        lines.append([Path(model).name, first_rows, str(len(runs)), *(f"{figure:.1f}" for figure in figures)])
    return lines


def study(args: argparse.Namespace) -> None:
    for seed in args.seeds:
        for name in args.scenarios:
            first_seed = args.seeds[0] if args.one_first_model else seed
            about = {"scenario": name, "model": args.model, "rows": args.rows, "epochs": args.epochs}
            about |= {"dev_rows": args.dev_rows, "first_seed": first_seed, "seed": seed}
            if records.matching(records.read(args.records), about):
                continue
            say(f"{name}, seed {seed}")
            records.append(args.records, about | measure(name, args, first_seed, seed) | provenance(args.device))
    print(table(rows(records.read(args.records))))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.updates", description=__doc__)
    parser.add_argument("--scenarios", type=some_of(SCENARIOS), default=list(SCENARIOS))
    parser.add_argument("--model", default=TINY)
    parser.add_argument("--rows", type=int, default=2000, help="that the first model is trained on")
    parser.add_argument("--epochs", type=int, default=4, help="of the first model")
    parser.add_argument("--one-first-model", action="store_true", help="for all the seeds of the update")
    parser.add_argument("--dev-rows", type=int, default=1000, help="of the old labels; the new get a quarter as many")
    parser.add_argument("--seeds", type=integers, default=[0, 1, 2])
    parser.add_argument("--device", default="auto")
    return exit_status(study, parse_with_output(parser, argv, "runs/updates", "updates.jsonl"))


if __name__ == "__main__":
    sys.exit(main())
