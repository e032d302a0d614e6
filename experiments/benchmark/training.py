"""The contenders at fine-tuning. A round is an epoch over the workload's texts."""

import numpy as np
import torch
from torch import Tensor

from minibert import Classifier

from ..papers.scales import Options
from ..runner.machine import best_precision
from .peers import MAX_LENGTH
from .rounds import Lap
from .workloads import DTYPES, Workload

EPOCHS = 1000  # more than are ever run


def minibert(work: Workload, lap: Lap, **options: object) -> None:
    """The other texts have no weight, so none is trained on. But the optimizer must visit their words' embeddings."""
    labels = [*work.labels, *np.resize(work.labels, len(work.others)).tolist()]
    weights = [1] * len(work.texts) + [0] * len(work.others)
    settings: Options = {"batch_size": work.batch_size, "max_length": MAX_LENGTH, "device": work.device, **options}

    def on_step(step: int, tokens: int) -> None:
        if step % work.steps == 0:
            lap()

    classifier = Classifier(work.model, epochs=EPOCHS, dev_share=0, warm_start=False, quiet=True, **settings)
    classifier.fit(work.texts + work.others, labels, sample_weight=weights, on_step=on_step)


def transformers(work: Workload, lap: Lap, *, tuned: bool = False) -> None:
    """What `Trainer` does in a step, without its own overhead: SDPA, padding per batch, clipping and fused AdamW.

    Tuned, it also groups texts by length and compiles the model.
    """
    from transformers import BertForSequenceClassification

    labels = max(2, 1 + max(work.labels))
    names = {label: str(label) for label in range(labels)}
    model = BertForSequenceClassification.from_pretrained(work.model, id2label=names, ignore_mismatched_sizes=True)
    model.to(work.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)
    forward = torch.compile(model, dynamic=True) if tuned else model
    precision = best_precision(work.device)
    scaler = torch.amp.GradScaler(work.device, enabled=precision == "fp16")
    batches = _padded_batches(work, by_length=tuned)

    for _ in range(EPOCHS):
        for batch in batches:
            with torch.autocast(work.device, DTYPES[precision], enabled=precision != "fp32"):
                loss = forward(**batch).loss
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        lap()


def _padded_batches(work: Workload, by_length: bool) -> list[dict[str, Tensor]]:
    from transformers import BertTokenizer

    tokenizer = BertTokenizer.from_pretrained(work.model)
    padding = {"padding": True, "pad_to_multiple_of": 8 if work.device == "cuda" else None}
    order = np.arange(len(work.texts)) if by_length else np.random.default_rng(0).permutation(len(work.texts))
    batches = []
    for rows in order.reshape(work.steps, -1):
        texts = [work.texts[row] for row in rows]
        batch = tokenizer(texts, return_tensors="pt", truncation=True, max_length=MAX_LENGTH, **padding)
        labels = torch.tensor(work.labels)[rows]
        batches.append({**batch.to(work.device), "labels": labels.to(work.device)})
    return batches
