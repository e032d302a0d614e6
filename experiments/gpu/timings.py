"""Fine-tuning BERT-base, beside `transformers`."""

import functools
from collections.abc import Callable

import torch

from ..benchmark import training
from ..benchmark.rounds import Lap, time_second_round
from ..benchmark.workloads import SORTED_BATCHES, Workload, evenly
from ..runner.records import Record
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


def timing(route: Route, kind: str, contender: str) -> Record:
    """In the first round a compiled contender meets every batch, so it compiles nothing on the clock."""
    is_gpu = route.device == "cuda"
    batch_size = BATCH_SIZE if is_gpu else 4
    steps = STEPS[kind] if is_gpu else 3
    texts, labels = route.rows(made_up.lengths(kind, batch_size * max(SORTED_BATCHES, steps)))
    work = evenly(str(route.model), route.device, texts, labels, batch_size, steps)
    wait = torch.cuda.synchronize if is_gpu else None
    with route.taken():
        seconds = time_second_round(functools.partial(CONTENDERS[contender], work), before=wait, after=wait)
    speed = work.count_tokens() / seconds
    detail = f"{speed:,.0f} tokens/s in {route.precision}, with {route.peak_gb():.1f} GB"
    return {"detail": detail, "tokens_per_second": round(speed, 1)}
