"""Texts and models made from a seed, so that the check needs no data, no network and no `transformers`."""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from minibert.model import Config

TRIAL = Config(vocab_size=200, hidden_size=32, layers=2, heads=2, feed_forward_size=32)  # for `--device cpu`
SMALL = Config(vocab_size=200, hidden_size=128, layers=2, heads=2, feed_forward_size=256)  # heads of 64, as BERT's
BASE = Config()
LARGE = Config(hidden_size=1024, layers=24, heads=16, feed_forward_size=4096)
RESERVED = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "no", "yes"]


def lengths(kind: str, count: int) -> list[int]:
    """In words. Short texts resemble SST-5's, and long ones IMDB's, cut to 512 tokens."""
    rng = np.random.default_rng(0)
    drawn = rng.gamma(4.5, 5.1, count) if kind == "short" else rng.lognormal(np.log(230), 0.65, count)
    return drawn.clip(1, 510).astype(int).tolist()


def rows(lengths: list[int], config: Config) -> tuple[list[str], list[int]]:
    """Texts of random words, and their labels. Every third word gives the label away, so any seed soon learns it."""
    rng = np.random.default_rng(0)
    texts = []
    labels = []
    for length in lengths:
        label = int(rng.integers(2))
        words = [f"w{number}" for number in rng.integers(len(RESERVED), config.vocab_size, length)]
        for position in range(0, length, 3):
            words[position] = "yes" if label else "no"
        texts.append(" ".join(words))
        labels.append(label)
    return texts, labels


def model(scratch: Path, config: Config) -> Path:
    """The folder of a BERT with random weights. It is written once, for all the checks."""
    folder = scratch / f"bert-{config.hidden_size}"
    if (folder / "config.json").exists():  # It is written last, so the folder is whole.
        return folder
    folder.mkdir(exist_ok=True)
    save_file(_weights(config), folder / "model.safetensors", metadata={"format": "pt"})
    words = [*RESERVED, *(f"w{number}" for number in range(len(RESERVED), config.vocab_size))]
    (folder / "vocab.txt").write_text("\n".join(words) + "\n")
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True}))
    settings = {
        "model_type": "bert",
        "vocab_size": config.vocab_size,
        "hidden_size": config.hidden_size,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "intermediate_size": config.feed_forward_size,
    }
    (folder / "config.json").write_text(json.dumps(settings))
    return folder


def _weights(config: Config) -> dict[str, torch.Tensor]:
    """Under the names that `transformers` gives them."""
    hidden, wide = config.hidden_size, config.feed_forward_size
    tables = {"word": config.vocab_size, "position": config.max_positions, "token_type": config.segments}
    linears = {
        "bert.pooler.dense": (hidden, hidden),
        "cls.predictions.transform.dense": (hidden, hidden),
        "cls.seq_relationship": (2, hidden),
    }
    norms = ["bert.embeddings", "cls.predictions.transform"]
    for number in range(config.layers):
        layer = f"bert.encoder.layer.{number}"
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            linears[f"{layer}.attention.{name}"] = (hidden, hidden)
        linears |= {f"{layer}.intermediate.dense": (wide, hidden), f"{layer}.output.dense": (hidden, wide)}
        norms += [f"{layer}.attention.output", f"{layer}.output"]

    matrices = linears | {f"bert.embeddings.{name}_embeddings": (size, hidden) for name, size in tables.items()}
    generator = torch.Generator().manual_seed(0)
    spread = 0.02 * (768 / hidden) ** 0.5  # BERT's, scaled so that attention matters as much in a narrow model
    weights = {f"{name}.weight": spread * torch.randn(shape, generator=generator) for name, shape in matrices.items()}
    weights |= {f"{name}.bias": torch.zeros(shape[0]) for name, shape in linears.items()}
    weights |= {f"{name}.LayerNorm.weight": torch.ones(hidden) for name in norms}
    weights |= {f"{name}.LayerNorm.bias": torch.zeros(hidden) for name in norms}
    return weights | {"cls.predictions.bias": torch.zeros(config.vocab_size)}
