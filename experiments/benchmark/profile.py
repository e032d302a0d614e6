"""`make profile`: where minibert's time goes in one round of each task, by PyTorch's operators."""

import argparse
import contextlib
import time
import warnings

import torch

from ..report.markdown import table
from .command import prepared, run
from .rounds import Contender, Enough
from .tasks import TASKS

SHOWN = 14


def operators(contender: Contender) -> tuple[dict[str, float], float]:
    """Each operator's own seconds in the round after the warm-up, and the seconds of that whole round."""
    profiler, times = torch.profiler.profile(), list[float]()

    def lap() -> None:
        if times:
            times.append(time.perf_counter())
            raise Enough
        profiler.start()
        times.append(time.perf_counter())

    with contextlib.suppress(Enough), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        contender(lap)
    profiler.stop()
    return {each.key: each.self_cpu_time_total / 1e6 for each in profiler.key_averages()}, times[1] - times[0]


def show(args: argparse.Namespace) -> None:
    model = prepared(args)
    for task in (TASKS[name] for name in args.tasks):
        for name, contender in task.contenders(task.workload(model)).items():
            if name.startswith("minibert"):
                own, whole = operators(contender)
                largest = sorted(own.items(), key=lambda item: -item[1])[:SHOWN]
                rest = ("Other operators, and Python", whole - sum(seconds for _, seconds in largest))
                rows = [[key, f"{seconds:.3f}", f"{seconds / whole:.1%}"] for key, seconds in [*largest, rest]]
                print(table([[f"{task.title}: {name}", "Seconds", "Share"], *rows]), end="\n\n", flush=True)


if __name__ == "__main__":
    run(show, __doc__, [name for name, task in TASKS.items() if task.kind != "cold"])
