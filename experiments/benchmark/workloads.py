"""The texts and the model that every contender gets."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from minibert import Classifier, load_dataset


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


def best_precision(device: str) -> str:
    """Where bf16 is emulated, it would be no peer's best setting."""
    return "bf16" if device == "cuda" or torch.cpu._is_avx512_bf16_supported() else "fp32"


def real_texts(dataset: str, split: str) -> tuple[list[str], list[int]]:
    texts, labels = getattr(load_dataset(dataset), split)
    return texts, np.unique(labels, return_inverse=True)[1].tolist()


def made_up_texts(kind: str, count: int) -> tuple[list[str], list[int]]:
    """Random tokens, for a machine with no data. The lengths are drawn to resemble SST-5's or IMDB's."""
    rng = np.random.default_rng(0)
    lengths = rng.gamma(4.5, 5.1, count) if kind == "short" else rng.lognormal(np.log(230), 0.65, count)
    texts = [" ".join(f"w{word}" for word in rng.integers(5, 30522, max(1, int(n)))) for n in lengths.clip(1, 510)]
    return texts, rng.integers(2, size=count).tolist()


def write_base_classifier(folder: Path) -> str:
    """BERT-base with a head, as a folder that every contender opens. One update is enough: only speed is measured."""
    Classifier(epochs=1, dev_share=0, device="cpu", quiet=True).fit(["good", "bad"], [1, 0], out=folder)
    return str(folder)


def write_random_model(folder: Path, **sizes: float) -> str:
    """A BERT with random weights and the vocabulary of `made_up_texts`. Its size is base, unless `sizes` differ."""
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    BertModel(BertConfig(**sizes)).save_pretrained(folder)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{number}" for number in range(5, 30522))]
    (folder / "vocab.txt").write_text("\n".join(words) + "\n")
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True}))
    return str(folder)
