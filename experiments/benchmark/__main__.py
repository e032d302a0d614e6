"""`make benchmark`: minibert and its peers on the CPU, in alternating rounds on the same texts."""

import argparse
from importlib.metadata import version

from ..runner.machine import best_precision, commit
from ..runner.records import Record
from ..runner.speaking import say
from . import report
from .command import add_to_record, prepared, run
from .matrices import Matrices
from .rounds import alternate
from .tasks import TASKS, Task
from .workloads import Workload

MAX_PASS_TOKENS = 2048  # the most that minibert runs at once
PACKAGES = ("torch", "transformers", "onnxruntime", "openvino")


def matrices_of(task: Task, work: Workload) -> dict[str, Matrices]:
    """For each of our contenders, if the task's work is arithmetic and not waiting for memory."""
    precision = best_precision("cpu")
    if task.kind == "train":
        rows = min(MAX_PASS_TOKENS, work.count_tokens() // work.steps)
        return {"minibert": Matrices(work.model, rows, precision, training=True)}
    if task.kind == "predict" and not task.is_of_graphs:
        rows = min(MAX_PASS_TOKENS, work.count_tokens())
        return {
            "minibert": Matrices(work.model, rows, precision, training=False),
            "minibert int8": Matrices(work.model, rows, "int8", training=False),
        }
    return {}


def measure(task: Task, work: Workload, rounds: int) -> Record:
    tokens = work.count_tokens()
    matrices = matrices_of(task, work)
    timings = alternate(task.contenders(work), rounds, between=[products.time_again for products in matrices.values()])
    return {
        "texts": len(work.texts),
        "tokens": tokens,
        "commit": commit(),
        "versions": {package: version(package) for package in PACKAGES},
        "contenders": timings,
        "matrix_seconds": {name: round(tokens * products.seconds_per_token, 4) for name, products in matrices.items()},
    }


def compare(args: argparse.Namespace) -> None:
    model = prepared(args, for_peers=True)
    for name in args.tasks:
        task = TASKS[name]
        say(task.title)
        result = measure(task, task.workload(model), args.rounds or task.rounds)
        record = add_to_record(args, "tasks", name, result)
    print(report.tables(record), report.ratios(record), sep="\n\n")
    report.chart(record, args.out / "speed.svg")


if __name__ == "__main__":
    run(compare, __doc__, list(TASKS))
