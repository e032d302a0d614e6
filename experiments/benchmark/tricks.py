"""`make benchmark-tricks`: what each of the CPU's speed tricks gains, found by switching it off alone."""

import argparse
import contextlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

import torch

from minibert.model import Batch, Encoder
from minibert.model.attention import fused

from ..report.markdown import table
from ..runner.machine import commit
from ..runner.speaking import say
from .command import add_to_record, prepared, run
from .report import Record, ratio
from .rounds import Contender, Lap, alternate
from .tasks import TASKS

PREDICTION = ("predict-short", "predict-long", "one-text")
TRAINING = ("train-short", "train-long")
SHORT_TRAINING = ("train-short",)  # On long texts each contender takes over 4 GB, so few tricks are timed there.
ALL_ON = "minibert"


class Trick(NamedTuple):
    tasks: tuple[str, ...]
    function: str  # in `minibert.fast`
    plain: Callable[..., object]  # what takes its place
    needs_avx512: bool = False


def _nothing(*_: object, **__: object) -> contextlib.AbstractContextManager:
    return contextlib.nullcontext()


def _unfilled(encoder: Encoder, _step: int, batch: Batch, rows: torch.Tensor | None = None) -> torch.Tensor:
    return Encoder.forward(encoder, batch, rows)


TRICKS = {
    "Attention by length": Trick(TRAINING + PREDICTION, "kernels.proven_kernel", lambda _: fused),
    "Dropout from 16 bits": Trick(TRAINING, "acceleration.cheap_dropout", torch.nn.Dropout.forward),
    "Only the used embeddings": Trick(SHORT_TRAINING, "acceleration.used_rows", _nothing),
    "Packed weights": Trick(PREDICTION, "linears.pack", _nothing),
    "Unfused attention": Trick(("predict-long",), "kernels.wants_unfused", lambda _: False, needs_avx512=True),
    "Filler tokens": Trick(SHORT_TRAINING, "acceleration.filled", _unfilled, needs_avx512=True),
    "oneDNN in fp32 training": Trick(SHORT_TRAINING, "linears.for_training", lambda _: None, needs_avx512=True),
}


def without(name: str, contender: Contender, lap: Lap) -> None:
    trick = TRICKS[name]
    with mock.patch(f"minibert.fast.{trick.function}", trick.plain):
        contender(lap)


def gains(record: Record, *, aligned: bool = True) -> str:
    """A table with a row for each trick and a column for each task: the speed with the trick over that without."""
    timed = {name: record["tricks"][name]["contenders"] for name in TASKS if name in record["tricks"]}
    rows = [["Trick", *(TASKS[name].title for name in timed)]]
    for trick in TRICKS:
        cells = [
            str(ratio(results[ALL_ON]["seconds"], results[trick]["seconds"])) if trick in results else ""
            for results in timed.values()
        ]
        if any(cells):
            rows.append([trick, *cells])
    return table(rows, aligned=aligned)


def largest_gains(records: list[Record]) -> str:
    """For each trick that has a record, the work on which it gains most."""
    rows = [["Trick", "Largest gain", "Work", "Model"]]
    for trick in TRICKS:
        found = [
            (ratio(timings[ALL_ON]["seconds"], timings[trick]["seconds"]), task, record["model"], record["precision"])
            for record in records
            for task, result in record["tricks"].items()
            if trick in (timings := result["contenders"])
        ]
        if found:
            gain, task, model, precision = max(found)
            rows.append([trick, str(gain), f"`{task}`", f"{model}, {precision}"])
    return table(rows, aligned=False)


def measure(args: argparse.Namespace) -> None:
    model = prepared(args)
    has_avx512 = torch.cpu.get_capabilities().get("avx512_f")
    for name in args.tasks:
        task = TASKS[name]
        say(task.title)
        ours = task.contenders(task.workload(model))[ALL_ON]
        contenders = {ALL_ON: ours}
        for title, trick in TRICKS.items():
            if name in trick.tasks and (has_avx512 or not trick.needs_avx512):
                contenders[title] = partial(without, title, ours)
        result = {"commit": commit(), "contenders": alternate(contenders, args.rounds or task.rounds)}
        record = add_to_record(args, "tricks", name, result)
    print(gains(record))


if __name__ == "__main__":
    run(measure, __doc__, [*TRAINING, *PREDICTION])
