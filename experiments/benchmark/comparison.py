"""`make benchmark`: minibert and its peers on the CPU, in alternating rounds on the same texts."""

import argparse
from importlib.metadata import version

from ..runner.machine import best_precision, commit
from ..runner.speaking import say
from . import report
from .command import add_to_record, prepared
from .matrices import Matrices
from .rounds import alternate
from .tasks import TASKS, Task
from .workloads import Workload

PASS = 2048  # the most tokens that minibert runs at once
PEERS = ("torch", "transformers", "onnxruntime", "openvino")


def matrices_of(task: Task, work: Workload) -> dict[str, Matrices]:
    """For each of our contenders, where the work is arithmetic and not waiting for memory."""
    tokens, best = work.count_tokens(), best_precision("cpu")
    if task.kind == "train":
        return {"minibert": Matrices(work.model, min(PASS, tokens // work.steps), best, training=True)}
    precisions = {"minibert": best, "minibert int8": "int8"} if task.kind == "predict" else {}
    return {name: Matrices(work.model, min(PASS, tokens), each, training=False) for name, each in precisions.items()}


def measure(task: Task, work: Workload, rounds: int) -> report.Record:
    tokens, matrices = work.count_tokens(), matrices_of(task, work)
    contenders = alternate(task.contenders(work), rounds, [each.time_again for each in matrices.values()])
    return {
        "texts": len(work.texts),
        "tokens": tokens,
        "commit": commit(),
        "versions": {peer: version(peer) for peer in PEERS},
        "contenders": contenders,
        "matrix_seconds": {name: round(tokens * each.seconds_per_token, 4) for name, each in matrices.items()},
    }


def compare(args: argparse.Namespace) -> None:
    model = prepared(args, for_peers=True)
    for name in args.tasks:
        say((task := TASKS[name]).title)
        record = add_to_record(args, "tasks", name, measure(task, task.workload(model), args.rounds or task.rounds))
    print(report.tables(record), report.targets(record), sep="\n\n")
    report.chart(record, args.out / "speed.svg")
