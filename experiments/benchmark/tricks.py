"""`make benchmark-tricks`: what each of the CPU's speed tricks gains, found by switching it off alone."""

import argparse
import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import torch

from minibert.model import Encoder
from minibert.model.attention import fused

from ..report.markdown import table
from ..runner.machine import commit
from ..runner.speaking import say
from .command import add_to_record, prepared, run
from .report import Record, ratio
from .rounds import Contender, Lap, alternate
from .tasks import TASKS

PREDICTION = ("predict-short", "predict-long", "one-text")
SHORT, TRAINING = ("train-short",), ("train-short", "train-long")  # few on long texts, where each takes over 4 GB
ALL_ON = "minibert"


class Trick(NamedTuple):
    tasks: tuple[str, ...]
    function: str  # in `minibert.fast`
    plain: Callable[..., Any]  # what takes its place
    needs_avx512: bool = False


def _nothing(*_: object, **__: object) -> contextlib.AbstractContextManager:
    return contextlib.nullcontext()


TRICKS = {
    "Attention by length": Trick(TRAINING + PREDICTION, "room.choose_kernel", lambda *_, **__: fused),
    "Dropout from 16 bits": Trick(TRAINING, "room.cheap_dropout", torch.nn.Dropout.forward),
    "Only the used embeddings": Trick(SHORT, "room.used_rows", _nothing),
    "Packed weights": Trick(PREDICTION, "linears.pack", _nothing),
    "Keeping freed memory": Trick(SHORT + PREDICTION, "runtime.keeping_freed_memory", _nothing),
    "Unfused attention": Trick(("predict-long",), "kernels.is_amd", lambda: False, True),
    "Filler tokens": Trick(SHORT, "room.filled", lambda encoder, _, *rest: Encoder.forward(encoder, *rest), True),
    "oneDNN in fp32 training": Trick(SHORT, "linears.for_training", lambda _: None, True),
}


def without(name: str, contender: Contender, lap: Lap) -> None:
    with mock.patch(f"minibert.fast.{TRICKS[name].function}", TRICKS[name].plain):
        contender(lap)


def gains(record: Record, *, aligned: bool = True) -> str:
    done = {name: record["tricks"][name]["contenders"] for name in TASKS if name in record["tricks"]}
    rows = [["Trick", *(TASKS[name].title for name in done)]]
    for trick in (trick for trick in TRICKS if any(trick in results for results in done.values())):
        pairs = [(results[ALL_ON], results.get(trick)) for results in done.values()]
        rows.append([trick, *(str(ratio(on["seconds"], off["seconds"])) if off else "" for on, off in pairs)])
    return table(rows, aligned=aligned)


def measure(args: argparse.Namespace) -> None:
    model, has_avx512 = prepared(args), torch.cpu.get_capabilities().get("avx512_f")
    for name in args.tasks:
        say((task := TASKS[name]).title)
        ours = task.contenders(task.workload(model))[ALL_ON]
        tricks = [
            key for key, trick in TRICKS.items() if name in trick.tasks and (has_avx512 or not trick.needs_avx512)
        ]
        contenders = {ALL_ON: ours} | {trick: partial(without, trick, ours) for trick in tricks}
        result = {"commit": commit(), "contenders": alternate(contenders, args.rounds or task.rounds)}
        record = add_to_record(args, "tricks", name, result)
    print(gains(record))


if __name__ == "__main__":
    run(measure, __doc__, [*TRAINING, *PREDICTION])
