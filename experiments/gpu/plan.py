"""What is checked, with the most telling first, in case the time runs out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch

from ..runner.machine import best_precision
from ..runner.records import Record
from . import checks, kernels, made_up, timings
from .route import BATCH_SIZE, Route
from .two_processes import two_processes

# After so long, a check is taken to hang.
SECONDS = 45
SECONDS_IF_LARGE = 120
SECONDS_IF_COMPILED = 240
TWO_GPUS = "two processes under torchrun"
SMALLEST_CARD_GB = 15  # what a card that is sold as 16 GB offers


@dataclass
class Job:
    name: str
    call: Callable[[], str | Record]
    lacks: str = ""  # why it cannot run here
    seconds: float = SECONDS
    ends_process: bool = False  # whether the next job needs a new one


class Card(NamedTuple):
    device: str
    precision: str  # its best
    gpus: int = 0
    memory_gb: float = 0

    @staticmethod
    def find(device: str) -> "Card":
        if device == "cpu":
            return Card(device, best_precision(device))
        memory = torch.cuda.get_device_properties(0).total_memory / 1e9
        return Card(device, best_precision(device), torch.cuda.device_count(), round(memory, 1))

    def missing_features(self) -> dict[str, str]:
        """What a check may need and this machine lacks, each with the reason to give."""
        is_gpu = self.device == "cuda"
        has_bf16 = self.precision == "bf16"
        missing = {}
        if not is_gpu:
            missing["fp16"] = "fp16 needs a GPU"
            missing["compile"] = "minibert compiles on CUDA only"
            missing["waiting"] = "there is no GPU to wait for"
        if not has_bf16:
            missing["bf16"] = "this device only emulates bf16"
        if not (is_gpu and has_bf16):
            missing["flash"] = "the flash kernel needs an Ampere or newer GPU"
        if is_gpu and self.gpus < 2:
            missing["two"] = "there is only one GPU"
        if is_gpu and self.memory_gb < SMALLEST_CARD_GB:
            missing["memory"] = "it is meant for a card of 16 GB"
        if not find_spec("transformers"):
            missing["transformers"] = "transformers is not installed"
        return missing


def plan(card: Card, scratch: Path) -> list[Job]:
    missing = card.missing_features()
    jobs: list[Job] = []

    def add(name: str, check: Callable, route: Route, *needs: str, seconds: float = SECONDS) -> None:
        if route.options.get("compile"):
            needs, seconds = (*needs, "compile"), SECONDS_IF_COMPILED
        reasons = [missing[feature] for feature in (route.precision, *needs) if feature in missing]
        jobs.append(Job(name, partial(check, route), reasons[0] if reasons else "", seconds))

    def begin_afresh() -> None:
        jobs[-1].ends_process = True

    def add_path(name: str, route: Route) -> None:
        if not route.plain:
            add(f"{name}: SDPA kernel", kernels.sdpa_kernel, route)
            add(f"{name}: updates", checks.updates, route)
        if route.precision != "fp32":
            add(f"{name}: flash kernel", kernels.flash_kernel, route, "flash")
        add(f"{name}: learning", checks.learning, route)
        add(f"{name}: prediction", checks.prediction, route)
        add(f"{name}: no waiting in a step", checks.no_waiting, route, "waiting")
        add(f"{name}: stop and resume", checks.resuming, route)
        if route.precision == "fp32":  # The study calls are in fp32, whatever the precision.
            add(f"{name}: study calls", checks.study, route)

    def add_timing(kind: str, contender: str) -> None:
        needs = [feature for feature in ("transformers", "compile") if feature in contender]
        seconds = SECONDS_IF_COMPILED if "compile" in needs else SECONDS_IF_LARGE
        timing = partial(timings.timing, kind=kind, contender=contender)
        add(timings.title(kind, contender), timing, replace(best, config=base), *needs, seconds=seconds)

    if card.device == "cuda":
        small, base, large = made_up.SMALL, made_up.BASE, made_up.LARGE
    else:
        small = base = large = made_up.TRIAL
    plain = Route(scratch, small, card.device, plain=True)
    routes = {precision: Route(scratch, small, card.device, precision) for precision in ("fp16", "bf16", "fp32")}
    best = routes[card.precision]

    # Is it right and fast with no options? The plain path is first, so that a failure after it points at a trick.
    add("plain fp32: updates", checks.updates, plain)
    add_path(card.precision, best)
    for kind in ("short", "long"):
        add_timing(kind, "minibert")
        add_timing(kind, "transformers")

    # What other cards and the options would take.
    add("fp16: a T4's kernel", kernels.efficient_kernel, routes["fp16"])
    add(TWO_GPUS, two_processes, best, "two", seconds=SECONDS_IF_LARGE)
    begin_afresh()  # torchrun has taken over the process's signals.
    add("accumulation: updates", checks.updates, best.having(batch_size=BATCH_SIZE // 3, accumulate=3))
    add("checkpointing: updates", checks.checkpointing, best)
    for precision, route in routes.items():
        if route is not best:
            add_path(precision, route)
    add_path("plain fp32", plain)
    add("BERT-large's memory", checks.large_memory, replace(best, config=large), "memory", seconds=SECONDS_IF_LARGE)

    # Compiling takes longest, so it is what a slow machine has no time for.
    compiled = best.having(compile=True)
    add("compiled: updates", checks.updates, compiled)
    add("compiled: learning", checks.learning, compiled)
    add("compiled: no waiting in a step", checks.no_waiting, compiled)
    add(f"compiled: {TWO_GPUS}", two_processes, compiled, "two")
    begin_afresh()  # PyTorch keeps only eight graphs of a function, and BERT-base needs its own.
    add_timing("short", "minibert compiled")
    add_timing("long", "minibert compiled")
    add_timing("long", "transformers compiled")
    return jobs
