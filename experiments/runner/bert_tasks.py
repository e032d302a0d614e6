"""`make reproduce-bert`: fine-tune on each of BERT's tasks that has no record yet, and print the table."""

import argparse
import hashlib
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from minibert import MinibertError

from ..papers.bert import TASKS
from ..report import bert, tables
from . import bert_data, records
from .machine import commit, hardware
from .records import Record
from .speaking import exit_status, say


def identity(name: str, args: argparse.Namespace, whole: int) -> Record:
    task, rows = TASKS[name], min(whole, args.rows or whole)
    model = args.model or task.model
    return {"task": name, "model": model, "settings": task.options, "train_rows": rows, "subset": rows < whole}


def run(about: Record, splits: dict[str, bert_data.Split], work: Path, device: str) -> Record:
    task, record = TASKS[about["task"]], dict(about)
    folder = work / f"{about['task']}-{hashlib.sha256(json.dumps(about).encode()).hexdigest()[:12]}"
    estimator = task.estimator(about["model"], device=device, **task.options)
    estimator.fit(*(column[: about["train_rows"]] for column in splits.pop("train")), out=folder, resume=True)
    for split, held_out in splits.items():
        record[f"{split}_rows"] = len(held_out[0])
        record[f"{split}_{task.metric}"] = score(estimator, task.metric, *held_out)
    shutil.rmtree(folder)
    seconds = round(sum(epoch["seconds"] for epoch in estimator.history_), 1)
    return record | {"training_seconds": seconds, "hardware": hardware(device), "commit": commit()}


def score(estimator: Any, metric: str, texts: list[Any], targets: list[Any]) -> float:
    if metric == "matthews":
        from sklearn.metrics import matthews_corrcoef

        return float(matthews_corrcoef(targets, estimator.predict(texts)))
    return estimator.evaluate(texts, targets)[metric]


def reproduce(args: argparse.Namespace) -> None:
    done: dict[str, Record | None] = {}
    for name in args.datasets:
        try:
            splits = bert_data.splits(name)
        except MinibertError as error:
            say(f"{name} is missing, so it is not run: {error}")
            done[name] = None
            continue
        about = identity(name, args, len(splits["train"][0]))
        if not records.matching(records.read(args.records), about):
            say(f"{TASKS[name].title}, with {about['model']}")
            records.append(args.records, run(about, splits, args.out / "work", args.device))
        done[name] = records.matching(records.read(args.records), about)
    print(tables.write(args.out / "bert-tasks", "BERT's own tasks", bert.rows(done)))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.runner.bert_tasks", description=__doc__)
    parser.add_argument("--datasets", type=lambda text: text.replace(",", " ").split(), default=list(TASKS))
    parser.add_argument("--model", help="in place of BERT-base")
    parser.add_argument("--rows", type=int, help="train on only the first so many rows")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"), help="for tables, and models in progress")
    parser.add_argument("--records", type=Path, help="default: bert-tasks.jsonl in that folder")
    args = parser.parse_args(argv)
    args.records = args.records or args.out / "bert-tasks.jsonl"
    if unknown := set(args.datasets) - set(TASKS):
        parser.error(f"no dataset {min(unknown)!r}: choose among {', '.join(TASKS)}")
    return exit_status(reproduce, args)


if __name__ == "__main__":
    sys.exit(main())
