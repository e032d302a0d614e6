"""`make study-family`: fine-tune BERT and each of its descendants on the same rows, wherever there is no record yet."""

import argparse
import itertools
import sys

from minibert import Classifier

from .report.markdown import Rows, table
from .runner import records
from .runner.arguments import parse_with_output, some_of, words
from .runner.machine import provenance
from .runner.records import Record
from .runner.samples import Split, whole_split
from .runner.speaking import exit_status, say

MODELS = {
    "bert-base-uncased": "BERT",
    "distilbert-base-uncased": "DistilBERT",
    "roberta-base": "RoBERTa",
    "xlm-roberta-base": "XLM-R",
    "modernbert-base": "ModernBERT",
}
DATASETS = {"trec": "TREC", "sst5": "SST-5"}
TRAIN_ROWS = {"trec": None, "sst5": 3000}  # None is the whole split.
DEV_ROWS = 500


def sample(dataset: str, split: str, count: int | None) -> Split:
    whole = whole_split(dataset, split)
    return whole.pick(whole.random_rows(count))


def run(about: Record, device: str) -> Record:
    """A run at a rate that is given serves to choose the default. So it is scored on dev alone."""
    dataset = about["dataset"]
    train = sample(dataset, "train", about["rows"])
    dev = sample(dataset, "dev", DEV_ROWS)
    classifier = Classifier(about["model"], epochs=about["epochs"], lr=about["lr"], device=device, quiet=True)
    classifier.fit(train.texts, train.labels, dev=dev)
    assert classifier.dev_scores_
    record = about | {"train_rows": len(train.texts), "dev_rows": len(dev.texts), "settings": classifier.recipe_}
    record["parameters"] = sum(weight.numel() for weight in classifier.network.parameters())
    record["dev"] = classifier.dev_scores_["accuracy"]
    if about["lr"] is None:
        test = whole_split(dataset, "test")
        record["test"] = classifier.score(test.texts, test.labels)
        record["test_rows"] = len(test.texts)
    return record | provenance(device)


def rows(done: list[Record]) -> Rows:
    lines = [["Model", "Dataset", "Rows", "Epochs", "Rate", "Dev", "Test"]]
    for record in done:
        about = [MODELS.get(record["model"]) or record["model"], DATASETS[record["dataset"]]]
        recipe = [f"{record['train_rows']:,}", str(record["settings"]["epochs"]), f"{record['settings']['lr']:g}"]
        scores = [f"{100 * record[split]:.1f}" if split in record else "" for split in ("dev", "test")]
        lines.append([*about, *recipe, *scores])
    return lines


def accuracy_columns(done: list[Record]) -> dict[str, dict[str, str]]:
    """For each dataset and recipe, each model's test accuracy at its default rate."""
    columns: dict[str, dict[str, str]] = {}
    for record in done:
        if "test" in record:
            epochs = record["settings"]["epochs"]
            recipe = f"{record['train_rows']:,} rows, {epochs} epoch{'' if epochs == 1 else 's'}"
            column = columns.setdefault(f"{DATASETS[record['dataset']]}: {recipe}", {})
            column[record["model"]] = f"{100 * record['test']:.1f}"
    return columns


def rate_rows(done: list[Record]) -> Rows:
    """For each model, its dev accuracy at each rate that was given."""
    compared = [record for record in done if record["lr"] is not None]
    rates = sorted({record["lr"] for record in compared})
    lines = [[f"At {' / '.join(f'{rate:g}' for rate in rates)}", *DATASETS.values()]]
    for model in MODELS:
        if not records.matching(compared, {"model": model}):
            continue
        cells = []
        for dataset in DATASETS:
            runs = [records.matching(compared, {"model": model, "dataset": dataset, "lr": rate}) for rate in rates]
            cells.append(" / ".join(f"{100 * run['dev']:.1f}" if run else "not run" for run in runs))
        lines.append([MODELS[model], *cells])
    return lines


def study(args: argparse.Namespace) -> None:
    rates: list[float | None] = [float(rate) for rate in args.rates]
    for dataset, model, lr in itertools.product(args.datasets, args.models, rates or [None]):
        about = {"dataset": dataset, "model": model, "rows": args.rows or TRAIN_ROWS[dataset]}
        about |= {"epochs": args.epochs, "lr": lr}
        if not records.matching(records.read(args.records), about):
            say(f"{model} on {DATASETS[dataset]}")
            records.append(args.records, run(about, args.device))
    print(table(rows(records.read(args.records))))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.family", description=__doc__)
    parser.add_argument("--models", type=words, default=list(MODELS))
    parser.add_argument("--datasets", type=some_of(DATASETS), default=list(DATASETS))
    parser.add_argument("--rows", type=int, help="to train on; by default all of TREC, and 3,000 of SST-5")
    parser.add_argument("--epochs", type=int, help="by default, as the defaults choose")
    parser.add_argument("--rates", type=words, default=[], help="learning rates to compare on dev")
    parser.add_argument("--device", default="auto")
    return exit_status(study, parse_with_output(parser, argv, "runs/family", "family.jsonl"))


if __name__ == "__main__":
    sys.exit(main())
