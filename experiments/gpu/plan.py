"""What is checked, in order: the plain path first, so that the first failure points at its cause."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..runner.machine import best_precision
from . import checks, kernels, made_up, timings
from .route import BATCH_SIZE, Route
from .two_processes import two_processes

SECONDS, SECONDS_IF_LARGE, SECONDS_IF_COMPILED = 45, 120, 240  # after which a check is taken to hang
TWO_GPUS = "two processes under torchrun"
SMALLEST_CARD_GB = 15  # what a card that is sold as 16 GB offers


class Job(NamedTuple):
    name: str
    call: Callable[[], str | dict[str, Any]]
    lacks: str = ""  # why it cannot run here
    seconds: float = SECONDS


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

    def lacks(self, feature: str) -> str:
        is_gpu, has_bf16 = self.device == "cuda", self.precision == "bf16"
        has, reason = {
            "fp32": (True, ""),
            "fp16": (is_gpu, "fp16 needs a GPU"),
            "bf16": (has_bf16, "this device only emulates bf16"),
            "flash": (is_gpu and has_bf16, "the flash kernel needs an Ampere or newer GPU"),
            "compile": (is_gpu, "minibert compiles on CUDA only"),
            "waiting": (is_gpu, "there is no GPU to wait for"),
            "two": (not is_gpu or self.gpus > 1, "there is only one GPU"),
            "memory": (not is_gpu or self.memory_gb >= SMALLEST_CARD_GB, "it is meant for a card of 16 GB"),
            "transformers": (find_spec("transformers") is not None, "transformers is not installed"),
        }[feature]
        return "" if has else reason


def plan(card: Card, scratch: Path) -> list[Job]:
    jobs: list[Job] = []

    def add(name: str, check: Callable, route: Route, *needs: str, seconds: float = SECONDS) -> None:
        lacks = next(filter(None, map(card.lacks, (route.precision, *needs))), "")
        jobs.append(Job(name, partial(check, route), lacks, seconds))

    is_gpu = card.device == "cuda"
    small, base, large = (made_up.SMALL, made_up.BASE, made_up.LARGE) if is_gpu else [made_up.TRIAL] * 3
    routes = {"plain fp32": Route(scratch, small, card.device, plain=True)}
    routes |= {precision: Route(scratch, small, card.device, precision) for precision in ("fp32", "fp16", "bf16")}
    for name, route in routes.items():
        if not route.plain:
            add(f"{name}: SDPA kernel", kernels.sdpa_kernel, route)
        if route.precision != "fp32":
            add(f"{name}: flash kernel", kernels.flash_kernel, route, "flash")
        add(f"{name}: updates", checks.updates, route)
        add(f"{name}: learning", checks.learning, route)
        add(f"{name}: prediction", checks.prediction, route)
        add(f"{name}: stop and resume", checks.resuming, route)
        if route.precision == "fp32":  # study is in fp32, whatever the precision
            add(f"{name}: study calls", checks.study, route)
        add(f"{name}: no waiting in a step", checks.no_waiting, route, "waiting")

    best = routes[card.precision]
    add("accumulation: updates", checks.updates, best.having(batch_size=BATCH_SIZE // 3, accumulate=3))
    add("checkpointing: updates", checks.checkpointing, best)
    add(TWO_GPUS, two_processes, best, "two", seconds=SECONDS_IF_LARGE)
    add("BERT-large's memory", checks.large_memory, replace(best, config=large), "memory", seconds=SECONDS_IF_LARGE)
    compiled = best.having(compile=True)
    add("compiled: updates", checks.updates, compiled, "compile", seconds=SECONDS_IF_COMPILED)
    add("compiled: learning", checks.learning, compiled, "compile", seconds=SECONDS_IF_COMPILED)
    add("compiled: no waiting in a step", checks.no_waiting, compiled, "compile", seconds=SECONDS_IF_COMPILED)

    # Compiling takes longest, so it is what a slow machine has no time for.
    contests = [(kind, contender) for kind in ("short", "long") for contender in ("minibert", "transformers")]
    contests += [("short", "minibert compiled"), ("long", "minibert compiled"), ("long", "transformers compiled")]
    for kind, contender in contests:
        needs = [feature for feature in ("transformers", "compile") if feature in contender]
        seconds = SECONDS_IF_COMPILED if "compile" in needs else SECONDS_IF_LARGE
        timing = partial(timings.timing, kind=kind, contender=contender)
        add(timings.title(kind, contender), timing, replace(best, config=base), *needs, seconds=seconds)
    return jobs
