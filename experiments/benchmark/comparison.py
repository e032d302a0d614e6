"""`make benchmark`: minibert and its peers on the CPU, in alternating rounds on the same texts."""

import argparse
from importlib.metadata import version

from ..runner.machine import best_precision, commit
from ..runner.speaking import say
from . import matrices, report
from .command import add_to_record, prepared
from .rounds import alternate
from .tasks import TASKS, Task
from .workloads import Workload

PASS = 2048  # the most tokens that minibert runs at once
PEERS = ("torch", "transformers", "onnxruntime", "openvino")


def matrix_seconds(task: Task, work: Workload) -> dict[str, float]:
    """For each of our contenders, the least that a round could take."""
    tokens, is_training = work.count_tokens(), task.kind == "train"
    rows = min(PASS, tokens // work.steps if is_training else tokens)
    precisions = {"minibert": best_precision("cpu")} | ({} if is_training else {"minibert int8": "int8"})
    return {
        name: round(tokens * matrices.seconds_per_token(work.model, rows, precision, training=is_training), 4)
        for name, precision in precisions.items()
    }


def compare(args: argparse.Namespace) -> None:
    model = prepared(args, for_peers=True)
    for name in args.tasks:
        say((task := TASKS[name]).title)
        work = task.workload(model)
        result = {"texts": len(work.texts), "tokens": work.count_tokens(), "commit": commit()}
        result |= {"versions": {peer: version(peer) for peer in PEERS}}
        before = matrix_seconds(task, work) if task.kind in ("train", "predict") else {}
        result["contenders"] = alternate(task.contenders(work), args.rounds or task.rounds)
        after = before and matrix_seconds(task, work)  # again, in case the machine was slow at first
        result["matrix_seconds"] = {ours: min(before[ours], after[ours]) for ours in before}
        record = add_to_record(args, "tasks", name, result)
    print(report.tables(record), report.targets(record), sep="\n\n")
    report.chart(record, args.out / "speed.svg")
