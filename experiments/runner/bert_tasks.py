"""`make reproduce-bert`: fine-tune on each of BERT's tasks that has no record yet, and print the table."""

import argparse
import shutil
import sys
from pathlib import Path
from typing import Any

from ..papers.bert import TASKS
from . import bert_data, records
from .machine import commit, hardware
from .records import Record


def run(name: str, model: str, rows: int | None, work: Path, device: str) -> Record:
    task, splits = TASKS[name], bert_data.splits(name)
    texts, targets = (column[:rows] for column in splits.pop("train"))
    estimator = task.estimator(model, device=device, **task.options)
    folder = work / f"{name}-{Path(model).name}-{len(texts)}"
    estimator.fit(texts, targets, out=folder, resume=True)
    record = {"task": name, "model": model, "settings": task.options, "train_rows": len(texts), "subset": bool(rows)}
    for split, held_out in splits.items():
        record |= {
            f"{split}_rows": len(held_out[0]),
            f"{split}_{task.metric}": score(estimator, task.metric, *held_out),
        }
    shutil.rmtree(folder)
    seconds = round(sum(epoch["seconds"] for epoch in estimator.history_), 1)
    return record | {"training_seconds": seconds, "hardware": hardware(device), "commit": commit()}


def score(estimator: Any, metric: str, texts: list[Any], targets: list[Any]) -> float:
    if metric == "matthews":
        from sklearn.metrics import matthews_corrcoef

        return float(matthews_corrcoef(targets, estimator.predict(texts)))
    return estimator.evaluate(texts, targets)[metric]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.runner.bert_tasks", description=__doc__)
    parser.add_argument("--datasets", type=lambda text: text.replace(",", " ").split(), default=list(TASKS))
    parser.add_argument("--model", help="in place of BERT-base")
    parser.add_argument("--rows", type=int, help="train on only the first so many rows")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"))
    args = parser.parse_args(argv)
    path = args.out / "bert-tasks.jsonl"
    for name in args.datasets:
        records.append(path, run(name, args.model or TASKS[name].model, args.rows, args.out / "work", args.device))
    return 0


if __name__ == "__main__":
    sys.exit(main())
