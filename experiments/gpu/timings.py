"""Fine-tuning BERT-base, beside `transformers`."""

from typing import Any

from ..benchmark import training
from ..benchmark.measure import peak_gb
from ..benchmark.workloads import Workload
from . import made_up
from .route import BATCH_SIZE, Route

CONTENDERS = {
    "minibert": training.minibert,
    "minibert compiled": lambda work: training.minibert(work, compile=True),
    "transformers": training.transformers,
    "transformers compiled": lambda work: training.transformers(work, tuned=True),
}
STEPS = {"short": 60, "long": 20}


def title(kind: str, contender: str) -> str:
    return f"speed on {kind} texts: {contender}"


def timing(route: Route, kind: str, contender: str) -> dict[str, Any]:
    batch_size, steps = (BATCH_SIZE, STEPS[kind]) if route.device == "cuda" else (2, 2)
    texts, labels = route.rows(made_up.lengths(kind, batch_size * max(50, 2 * steps)))  # the peer groups 50 batches
    # With as long a warm-up, the compiled peer has met every timed batch, and compiles nothing on the clock.
    work = Workload(str(route.model), route.device, texts, labels, batch_size, warm_up=steps, steps=steps)
    with route.taken():
        speed = CONTENDERS[contender](work)
    detail = f"{speed:,.0f} tokens/s in {route.precision}, with {peak_gb(route.device):.1f} GB"
    return {"detail": detail, "tokens_per_second": round(speed, 1)}
