"""The texts and the model that every contender gets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from minibert import Classifier, load_dataset

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Workload:
    model: str  # a folder, which every contender can open
    device: str
    texts: list[str]
    labels: list[int]
    batch_size: int
    max_length: int = 512
    warm_up: int = 1  # steps that are not timed
    steps: int = 1


def real_texts(dataset: str, split: str) -> tuple[list[str], list[int]]:
    texts, labels = getattr(load_dataset(dataset), split)
    return texts, np.unique(labels, return_inverse=True)[1].tolist()


def write_base_classifier(folder: Path) -> str:
    """BERT-base with a head, as a folder that every contender opens. One update is enough: only speed is measured."""
    Classifier(epochs=1, dev_share=0, device="cpu", quiet=True).fit(["good", "bad"], [1, 0], out=folder)
    return str(folder)
