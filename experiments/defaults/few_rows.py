"""`make study-few-rows`: the defaults beside logistic regression on frozen vectors, from a few rows of each label."""

import argparse
import itertools
import statistics
import sys
import time
import warnings
from collections import Counter
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from minibert import Bert, Classifier

from ..papers.scales import MINI_LM
from ..report.markdown import Rows, table
from ..runner import records
from ..runner.arguments import integers, parse_with_output, some_of
from ..runner.machine import provenance
from ..runner.records import Record
from ..runner.samples import Split, whole_split
from ..runner.speaking import exit_status, say
from .problems import headlines, questions_by_article

TITLES = {
    "sst2": "SST-2",
    "sst5": "SST-5",
    "trec": "TREC",
    "agnews": "AG News",
    "headlines": "Reuters' first words",
    "articles": "SQuAD's questions, by article",
}
OWN_READERS = {"headlines": headlines, "articles": questions_by_article}
TEST_ROWS = 500
MIN_ROWS_OF_A_LABEL = 20  # Rarer ones are left out.


def splits(dataset: str, per_label: int, seed: int) -> tuple[Split, Split]:
    """At most so many random training rows of each label, and a sample of the test split."""
    read = OWN_READERS.get(dataset) or partial(whole_split, dataset)
    train, test = read("train"), read("test")
    labels = [label for label, count in Counter(train.labels).items() if count >= MIN_ROWS_OF_A_LABEL]
    shuffled = np.random.default_rng(seed).permutation(len(train.texts))
    train_rows = []
    for label in labels:
        train_rows += [row for row in shuffled if train.labels[row] == label][:per_label]
    test_rows = [row for row in test.random_rows(None) if test.labels[row] in labels]
    return train.pick(train_rows), test.pick(test_rows[:TEST_ROWS])


def run(about: Record, device: str) -> Record:
    train, test = splits(about["dataset"], about["per_label"], about["seed"])
    bert = Bert.load(about["model"], device=device)
    regression = make_pipeline(Normalizer(), LogisticRegression(C=100, max_iter=1000))
    regression.fit(bert.embed(train.texts), train.labels)

    started = time.process_time()
    classifier = Classifier(about["model"], seed=about["seed"], device=device, quiet=True)
    classifier.fit(train.texts, train.labels)
    seconds = time.process_time() - started
    return {
        **about,
        "labels": len(classifier.classes_),
        "test_rows": len(test.texts),
        "commonest": max(Counter(test.labels).values()) / len(test.texts),
        "frozen": regression.score(bert.embed(test.texts), test.labels),
        "defaults": classifier.score(test.texts, test.labels),
        "cpu_seconds": round(seconds, 1),
        "settings": classifier.recipe_,
        **provenance(device),
    }


def rows(done: list[Record]) -> Rows:
    lines = [["Dataset", "Labels", "Rows of each", "Draws", "Commonest label", "Frozen vectors", "Defaults", "Seconds"]]
    for dataset, per_label in itertools.product(TITLES, sorted({record["per_label"] for record in done})):
        draws = [record for record in done if (record["dataset"], record["per_label"]) == (dataset, per_label)]
        if not draws:
            continue
        about = [TITLES[dataset], str(draws[0]["labels"]), str(per_label), str(len(draws))]
        scores = [statistics.mean(draw[name] for draw in draws) for name in ("commonest", "frozen", "defaults")]
        seconds = statistics.mean(draw["cpu_seconds"] for draw in draws)
        lines.append([*about, *(f"{100 * score:.1f}" for score in scores), f"{seconds:.0f}"])
    return lines


def study(args: argparse.Namespace) -> None:
    for seed, per_label, dataset in itertools.product(args.seeds, args.per_label, args.datasets):
        about = {"dataset": dataset, "model": args.model, "per_label": per_label, "seed": seed}
        if records.matching(records.read(args.records), about):
            continue
        say(f"{TITLES[dataset]}, {per_label} rows of each label, seed {seed}")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # So few rows draw advice to find more.
            records.append(args.records, run(about, args.device))
    print(table(rows([record for record in records.read(args.records) if record["model"] == args.model])))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.defaults.few_rows", description=__doc__)
    parser.add_argument("--datasets", type=some_of(TITLES), default=list(TITLES))
    parser.add_argument("--model", default=MINI_LM)
    parser.add_argument("--per-label", type=integers, default=[8, 32, 100], help="training rows of each label")
    parser.add_argument("--seeds", type=integers, default=[0, 1, 2])
    parser.add_argument("--device", default="auto")
    return exit_status(study, parse_with_output(parser, argv, "runs/few-rows", "few-rows.jsonl"))


if __name__ == "__main__":
    sys.exit(main())
