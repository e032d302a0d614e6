"""The contenders at fine-tuning. Each returns real tokens per second, without padding, after its warm-up."""

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from minibert import Classifier

from ..runner.machine import best_precision
from .workloads import DTYPES, Workload


class Enough(Exception):
    pass


class Stopwatch:
    """Is told of every step, and raises `Enough` after the last."""

    def __init__(self, device: str, warm_up: int, steps: int) -> None:
        self.device, self.warm_up, self.steps = device, warm_up, steps
        self.tokens, self.start, self.tokens_per_second = 0, 0.0, 0.0

    def __call__(self, step: int, tokens: int) -> None:
        self.tokens += tokens if step > self.warm_up else 0
        if step in (self.warm_up, self.warm_up + self.steps) and self.device == "cuda":
            torch.cuda.synchronize()
        if step == self.warm_up:
            self.start = time.perf_counter()
        if step == self.warm_up + self.steps:
            self.tokens_per_second = self.tokens / (time.perf_counter() - self.start)
            raise Enough


def minibert(work: Workload, **options: Any) -> float:
    watch = Stopwatch(work.device, work.warm_up, work.steps)
    settings = {"batch_size": work.batch_size, "max_length": work.max_length, "device": work.device, **options}
    with contextlib.suppress(Enough):
        Classifier(work.model, dev_share=0, quiet=True, **settings).fit(work.texts, work.labels, on_step=watch)
    return watch.tokens_per_second


def transformers(work: Workload, *, fp32: bool = False, tuned: bool = False) -> float:
    """What `Trainer` does in a step, without its own overhead: SDPA, padding per batch, clipping and fused AdamW."""
    from transformers import BertForSequenceClassification, BertTokenizer

    tokenizer = BertTokenizer.from_pretrained(work.model)
    head = {"id2label": {label: str(label) for label in set(work.labels)}, "ignore_mismatched_sizes": True}
    model = BertForSequenceClassification.from_pretrained(work.model, **head)
    model.to(work.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)
    forward = torch.compile(model, dynamic=True) if tuned else model
    precision = "fp32" if fp32 else best_precision(work.device)
    scaler = torch.amp.GradScaler(work.device, enabled=precision == "fp16")

    batches = []
    for rows in _rows(work, tokenizer, tuned):
        texts, multiple = [work.texts[row] for row in rows], 8 if work.device == "cuda" else None
        settings = {"padding": True, "truncation": True, "max_length": work.max_length, "pad_to_multiple_of": multiple}
        batch = {**tokenizer(texts, return_tensors="pt", **settings), "labels": torch.tensor(work.labels)[rows]}
        batches.append(({k: v.to(work.device) for k, v in batch.items()}, int(batch["attention_mask"].sum())))

    watch = Stopwatch(work.device, work.warm_up, work.steps)
    with contextlib.suppress(Enough):
        for step, (batch, tokens) in enumerate(batches, 1):
            with torch.autocast(work.device, DTYPES[precision], enabled=precision != "fp32"):
                loss = forward(**batch).loss
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            watch(step, tokens)
    return watch.tokens_per_second


def _rows(work: Workload, tokenizer: Any, grouped: bool) -> list[np.ndarray]:
    order = np.random.default_rng(0).permutation(len(work.texts))
    if not grouped:
        return list(np.resize(order, (work.warm_up + work.steps, work.batch_size)))
    # Trainer's length grouping sorts 50 batches at a time. The timed ones are spread evenly over those.
    order = order[: 50 * work.batch_size]
    lengths = [len(ids) for ids in tokenizer([work.texts[row] for row in order]).input_ids]
    batches = order[np.argsort(lengths)].reshape(50, -1)
    picks = [(np.arange(count) + 0.5) / count * 50 for count in (work.warm_up, work.steps)]
    return list(batches[np.concatenate(picks).astype(int)])


CONTENDERS: dict[str, Callable[[Workload], float]] = {
    "minibert": minibert,
    "minibert fp32": functools.partial(minibert, precision="fp32"),
    "transformers defaults": functools.partial(transformers, fp32=True),
    "transformers bf16": transformers,
    "transformers tuned": functools.partial(transformers, tuned=True),
}
