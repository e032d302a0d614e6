"""What an update with rows of only some labels does to the others. It goes on where it was stopped.

A first model is trained without some labels. It is then updated, with no options, on rows of those and of a few of its
own. Both are scored on the dataset's dev split.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from minibert import Classifier, Tagger

from .defaults.problems import bert_task, first_words, headlines
from .papers.scales import TINY
from .report.markdown import Rows, table
from .runner import records
from .runner.arguments import integers, parse_with_output, some_of
from .runner.machine import provenance
from .runner.records import Record
from .runner.samples import Split, whole_split
from .runner.speaking import exit_status, say

DEV_ROWS = 1500


@dataclass(frozen=True)
class Scenario:
    title: str
    read: Callable[[str], Split]  # is given "train" or "dev"
    new: set[str]  # the labels that the first model lacks
    again: set[str]  # those of its own labels that the update has rows of
    rows: int  # for each label of the update
    kind: str = "single"  # or "multi", or "tags"

    def labels_of(self, target: str | list[str]) -> set[str]:
        if self.kind == "tags":
            return {tag[2:] for tag in target if tag != "O"}
        return {target} if isinstance(target, str) else set(target)

    def with_only(self, labels: set[str], rows: Split) -> Split:
        """The rows as someone would label them who marks only these labels."""
        if self.kind == "single":
            return rows
        if self.kind == "tags":
            return Split(rows.texts, [[tag if tag[2:] in labels else "O" for tag in row] for row in rows.labels])
        return Split(rows.texts, [[label for label in row if label in labels] for row in rows.labels])

    def without_new(self, rows: Split) -> Split:
        return rows.pick(row for row, target in enumerate(rows.labels) if not self.labels_of(target) & self.new)

    def training_rows(self, first_rows: int, seed: int) -> tuple[Split, Split]:
        """The first model's rows and the update's, which have none in common."""
        whole = self.read("train")
        taken: Counter[str] = Counter()
        first, update = [], []
        for row in np.random.default_rng(seed).permutation(len(whole.texts)).tolist():
            labels = self.labels_of(whole.labels[row]) & (self.new | self.again)
            if any(taken[label] < self.rows for label in labels):
                taken.update(labels)
                update.append(row)
            else:
                first.append(row)
        earlier = self.without_new(whole.pick(first)).first(first_rows)
        return earlier, self.with_only(self.new | self.again, whole.pick(update))


TREC = partial(whole_split, "trec")
TOPICS = {"earn", "acq", "crude", "trade"}
SCENARIOS = {
    "trec": Scenario("TREC", TREC, {"LOC"}, {"HUM"}, 60),
    "trec-new": Scenario("TREC, the new label alone", TREC, {"NUM"}, set(), 20),
    "agnews": Scenario("AG News", partial(whole_split, "agnews"), {"Sports"}, {"World"}, 40),
    "headlines": Scenario("Reuters' first words", headlines, {"coffee", "sugar"}, TOPICS, 20),
    "topics": Scenario("The same, multi-label", first_words, {"coffee", "sugar"}, {"grain", "crude"}, 40, "multi"),
    "wnut17": Scenario("WNUT-17, tags", partial(bert_task, "wnut17"), {"location"}, {"group"}, 60, "tags"),
}


def measure(scenario: Scenario, args: argparse.Namespace, seed: int, folder: Path) -> Record:
    first_rows, update_rows = scenario.training_rows(args.rows, seed)
    estimator = Tagger if scenario.kind == "tags" else partial(Classifier, multi_label=scenario.kind == "multi")
    options = {"seed": seed, "device": args.device, "quiet": True}
    first = estimator(args.model, epochs=args.epochs, **options).fit(*first_rows, out=folder, resume=True)
    updated = estimator(folder, warm_start=True, **options).fit(*update_rows)

    dev = scenario.read("dev")
    dev = dev.pick(dev.random_rows(DEV_ROWS))
    old_dev = scenario.without_new(dev)
    per_label = updated.evaluate(*dev)["per_entity" if scenario.kind == "tags" else "per_label"]
    return {
        "before": first.score(*old_dev),
        "after": updated.score(*old_dev),
        "recall": float(np.mean([per_label[label]["recall"] for label in scenario.new])),
        "precision_of_new": float(np.mean([per_label[label]["precision"] for label in scenario.new])),
    }


def rows(done: list[Record]) -> Rows:
    groups: dict[tuple[str, str, int], list[Record]] = {}
    for record in done:
        groups.setdefault((record["model"], record["scenario"], record["rows"]), []).append(record)
    lines = [["Model", "Data", "First rows", "Seeds", "Old, before", "After", "Worst loss", "New, recall", "Lowest"]]
    for (model, name, size), runs in groups.items():
        before, after, recall = (100 * np.array([run[key] for run in runs]) for key in ("before", "after", "recall"))
        figures = [before.mean(), after.mean(), (before - after).max(), recall.mean(), recall.min()]
        about = [Path(model).name, SCENARIOS[name].title, f"{size:,}", str(len(runs))]
        lines.append([*about, *(f"{figure:.1f}" for figure in figures)])
    return lines


def study(args: argparse.Namespace) -> None:
    for seed in args.seeds:
        for name in args.scenarios:
            about = {"scenario": name, "model": args.model, "rows": args.rows, "epochs": args.epochs, "seed": seed}
            if records.matching(records.read(args.records), about):
                continue
            say(f"{name}, seed {seed}")
            folder = args.out / f"{name}-{Path(args.model).name}-{args.rows}-{args.epochs}-{seed}"
            records.append(args.records, about | measure(SCENARIOS[name], args, seed, folder) | provenance(args.device))
    print(table(rows(records.read(args.records))))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.updates", description=__doc__)
    parser.add_argument("--scenarios", type=some_of(SCENARIOS), default=list(SCENARIOS))
    parser.add_argument("--model", default=TINY)
    parser.add_argument("--rows", type=int, default=2000, help="that the first model is trained on")
    parser.add_argument("--epochs", type=int, default=4, help="of the first model")
    parser.add_argument("--seeds", type=integers, default=[0, 1, 2])
    parser.add_argument("--device", default="auto")
    return exit_status(study, parse_with_output(parser, argv, "runs/updates", "updates.jsonl"))


if __name__ == "__main__":
    sys.exit(main())
