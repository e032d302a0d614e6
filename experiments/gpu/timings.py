"""Fine-tuning BERT-base, beside `transformers`."""

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any

import torch

from ..benchmark import training
from ..benchmark.memory import peak_gb
from ..benchmark.rounds import Enough, Lap
from ..benchmark.workloads import SORTED_BATCHES, Workload, evenly
from . import made_up
from .route import BATCH_SIZE, Route

CONTENDERS: dict[str, Callable[[Workload, Lap], None]] = {
    "minibert": training.minibert,
    "minibert compiled": functools.partial(training.minibert, compile=True),
    "transformers": training.transformers,
    "transformers compiled": functools.partial(training.transformers, tuned=True),
}
STEPS = {"short": 60, "long": 20}


def title(kind: str, contender: str) -> str:
    return f"speed on {kind} texts: {contender}"


def timing(route: Route, kind: str, contender: str) -> dict[str, Any]:
    batch_size, steps = (BATCH_SIZE, STEPS[kind]) if route.device == "cuda" else (4, 3)
    texts, labels = route.rows(made_up.lengths(kind, batch_size * max(SORTED_BATCHES, steps)))
    work = evenly(str(route.model), route.device, texts, labels, batch_size, steps)
    ends: list[float] = []

    def lap() -> None:  # in the first round the compiled peer meets every batch, so it compiles nothing on the clock
        if route.device == "cuda":
            torch.cuda.synchronize()
        ends.append(time.perf_counter())
        if len(ends) == 2:
            raise Enough

    with route.taken(), contextlib.suppress(Enough):
        CONTENDERS[contender](work, lap)
    speed = work.count_tokens() / (ends[1] - ends[0])
    detail = f"{speed:,.0f} tokens/s in {route.precision}, with {peak_gb(route.device):.1f} GB"
    return {"detail": detail, "tokens_per_second": round(speed, 1)}
