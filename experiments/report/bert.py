"""BERT's own tasks: our records beside the published figures."""

from collections.abc import Mapping

from ..papers.bert import TASKS
from ..runner.records import Record
from .tables import percent, without_empty_columns

METRICS = {"matthews": "Matthews", "accuracy": "accuracy", "spearman": "Spearman", "entity_f1": "entity F1"}


def rows(done: Mapping[str, Record | None]) -> list[list[str]]:
    table = [
        [
            "Task",
            "Metric",
            "Epochs",
            "Ours on dev",
            "Ours on test",
            "The paper",
            "transformers' example, on dev",
            "Note",
        ]
    ]
    for name, record in done.items():
        task = TASKS[name]
        ours = [percent((record or {}).get(f"{split}_{task.metric}")) for split in ("dev", "test")]
        notes = [record["model"]] * (record["model"] != "bert-base-uncased") if record else ["not run"]
        notes += [f"{record['train_rows']:,} training rows"] if record and record["subset"] else []
        recipe = [METRICS[task.metric], str(record["settings"]["epochs"] if record else "")]
        table.append([task.title, *recipe, *ours, task.paper, task.example, "; ".join(notes)])
    return without_empty_columns(table)
