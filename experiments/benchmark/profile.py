"""`make profile`: where minibert's time goes in one round of each task, by PyTorch's operators."""

import argparse
import warnings

import torch

from ..report.markdown import Rows, table
from .command import prepared, run
from .rounds import Contender, time_second_round
from .tasks import TASKS

OPERATORS_SHOWN = 14


def operators(contender: Contender) -> tuple[dict[str, float], float]:
    """Each operator's own seconds in the round after the warm-up, and the seconds of that whole round."""
    profiler = torch.profiler.profile()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        whole = time_second_round(contender, before=profiler.start)
    profiler.stop()
    return {event.key: event.self_cpu_time_total / 1e6 for event in profiler.key_averages()}, whole


def rows(title: str, contender: Contender) -> Rows:
    by_operator, whole = operators(contender)
    slowest_first = sorted(by_operator.items(), key=lambda item: -item[1])
    shown = dict(slowest_first[:OPERATORS_SHOWN])
    shown["Other operators, and Python"] = whole - sum(shown.values())
    body = [[name, f"{seconds:.3f}", f"{seconds / whole:.1%}"] for name, seconds in shown.items()]
    return [[title, "Seconds", "Share"], *body]


def show(args: argparse.Namespace) -> None:
    model = prepared(args)
    for task in (TASKS[name] for name in args.tasks):
        for name, contender in task.contenders(task.workload(model)).items():
            if name.startswith("minibert"):
                print(table(rows(f"{task.title}: {name}", contender)), end="\n\n", flush=True)


if __name__ == "__main__":
    run(show, __doc__, [name for name, task in TASKS.items() if task.kind != "cold" and not task.is_of_graphs])
