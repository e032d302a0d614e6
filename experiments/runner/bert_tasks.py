"""`make reproduce-bert`: fine-tune on each of BERT's tasks that has no record yet, and print the table."""

import argparse
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from minibert import MinibertError

from ..papers.bert import TASKS, Estimator
from ..report.markdown import Rows, percent, without_empty_columns, write_table
from . import bert_data, records
from .arguments import parse_with_output, some_of
from .machine import provenance
from .records import Record
from .samples import Split
from .speaking import exit_status, say

METRICS = {"matthews": "Matthews", "accuracy": "accuracy", "spearman": "Spearman", "entity_f1": "entity F1"}
PUBLISHED_COLUMNS = ["The paper", "transformers' example, on dev"]


def identity(name: str, args: argparse.Namespace, all_rows: int) -> Record:
    """The fields by which a record is known to be this run's."""
    task = TASKS[name]
    rows = min(all_rows, args.rows or all_rows)
    model = args.model or task.model
    return {"task": name, "model": model, "settings": task.options, "train_rows": rows, "subset": rows < all_rows}


def run(about: Record, splits: dict[str, Split], work: Path, device: str) -> Record:
    task = TASKS[about["task"]]
    folder = work / f"{about['task']}-{records.digest(about)}"
    train = splits.pop("train").first(about["train_rows"])
    estimator = task.estimator(about["model"], device=device, **task.options)
    estimator.fit(train.texts, train.labels, out=folder, resume=True)
    record = dict(about)
    for split, held_out in splits.items():
        record[f"{split}_rows"] = len(held_out.texts)
        record[f"{split}_{task.metric}"] = score(estimator, task.metric, held_out)
    shutil.rmtree(folder)
    record["training_seconds"] = round(sum(epoch["seconds"] for epoch in estimator.history_), 1)
    return record | provenance(device)


def score(estimator: Estimator, metric: str, held_out: Split) -> float:
    if metric == "matthews":
        from sklearn.metrics import matthews_corrcoef

        return float(matthews_corrcoef(held_out.labels, estimator.predict(held_out.texts)))
    return estimator.evaluate(held_out.texts, held_out.labels)[metric]


def rows(done: Mapping[str, Record | None]) -> Rows:
    """Each task's record, or None if it is not run, beside the published figures."""
    table = [["Task", "Metric", "Epochs", "Ours on dev", "Ours on test", *PUBLISHED_COLUMNS, "Note"]]
    for name, record in done.items():
        task = TASKS[name]
        if record:
            scores = [percent(record.get(f"{split}_{task.metric}")) for split in ("dev", "test")]
            ours = [str(record["settings"]["epochs"]), *scores]
        else:
            ours = ["", "", ""]
        table.append([task.title, METRICS[task.metric], *ours, task.paper, task.example, _note(record)])
    return without_empty_columns(table)


def _note(record: Record | None) -> str:
    if not record:
        return "not run"
    notes = []
    if record["model"] != "bert-base-uncased":
        notes.append(record["model"])
    if record["subset"]:
        notes.append(f"{record['train_rows']:,} training rows")
    return "; ".join(notes)


def find_or_run(name: str, args: argparse.Namespace) -> Record | None:
    """None if the task's files are missing."""
    try:
        splits = bert_data.splits(name)
    except MinibertError as error:
        say(f"{name} is missing, so it is not run: {error}")
        return None
    about = identity(name, args, len(splits["train"].texts))
    record = records.matching(records.read(args.records), about)
    if not record:
        say(f"{TASKS[name].title}, with {about['model']}")
        record = run(about, splits, args.out / "work", args.device)
        records.append(args.records, record)
    return record


def reproduce(args: argparse.Namespace) -> None:
    done = {name: find_or_run(name, args) for name in args.datasets}
    print(write_table(args.out / "bert-tasks", "BERT's own tasks", rows(done)))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.runner.bert_tasks", description=__doc__)
    parser.add_argument("--datasets", type=some_of(TASKS), default=list(TASKS))
    parser.add_argument("--model", help="in place of BERT-base")
    parser.add_argument("--rows", type=int, help="train on only the first so many rows")
    parser.add_argument("--device", default="auto")
    return exit_status(reproduce, parse_with_output(parser, argv, "runs/reproduce", "bert-tasks.jsonl"))


if __name__ == "__main__":
    sys.exit(main())
