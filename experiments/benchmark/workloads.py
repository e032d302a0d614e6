"""The texts and the model that every contender gets."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from minibert import Classifier

from .peers import tokenizer_of

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
SORTED_BATCHES = 50  # `Trainer` groups this many by length at a time


@dataclass(frozen=True)
class Workload:
    """One round: in training an epoch, and in prediction one call."""

    model: str  # a folder, which every contender can open
    device: str
    texts: list[str]  # shortest first
    labels: list[int]
    batch_size: int
    others: list[str] = field(default_factory=list)  # the rest of the training set, whose words a real run would meet

    @property
    def steps(self) -> int:
        return len(self.texts) // self.batch_size

    def count_tokens(self) -> int:
        return sum(lengths(self.model, self.texts))


def lengths(model: str, texts: list[str]) -> list[int]:
    """In tokens, after truncation."""
    return [len(text.ids) for text in tokenizer_of(model).encode_batch(texts)]


def evenly(model: str, device: str, texts: list[str], labels: list[int], batch_size: int, batches: int) -> Workload:
    """Whole batches from all along the sorted texts, so that a peer pads as little as it would on a whole dataset."""
    drawn = np.random.default_rng(0).permutation(len(texts))[: max(SORTED_BATCHES, batches) * batch_size]
    drawn_lengths = lengths(model, [texts[row] for row in drawn])
    by_length = drawn[np.argsort(drawn_lengths, kind="stable")]
    whole_batches = len(by_length) // batch_size
    rows: list[int] = []
    for part in range(batches):  # The middle batch of each part stands for it.
        start = int((part + 0.5) / batches * whole_batches) * batch_size
        rows += by_length[start : start + batch_size].tolist()
    others = [texts[row] for row in np.setdiff1d(np.arange(len(texts)), rows)]
    return Workload(model, device, [texts[row] for row in rows], [labels[row] for row in rows], batch_size, others)


def write_classifier(model: str, folder: Path) -> None:
    """The model with a head, which every contender opens. One update is enough: only speed is measured."""
    classifier = Classifier(model, epochs=1, dev_share=0, pooling="cls", device="cpu", quiet=True)
    classifier.fit(["good", "bad"], [1, 0], out=folder, overwrite=True)
