"""The inputs of the parity tests, and the sample of each output that is stored."""

from pathlib import Path

import numpy as np
import torch

MODELS = ("bert-tiny", "bert-base-uncased", "bert-base-cased", "bert-large-uncased")
TRAINED_MODELS = MODELS[:2]
DESCENDANTS = (
    "distilbert-base-uncased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilbert/distilbert-base-cased-distilled-squad",
    "roberta-base",
    "xlm-roberta-base",
    "modernbert-base",
)
LONG = " ".join(f"On day {day} the ferry left the harbour at dawn, and nobody waved." for day in range(60))
# Each is one batch of (text, pair).
CASES = {
    "single": [("The lighthouse keeper couldn't find his spectacles.", None)],
    "pair": [("Where is Zoë's café?", "It stands opposite the unreconstructed 東京 station!")],
    "mixed": [("Yes.", None), (LONG[:400], "A short answer."), ("Two swallows do not make a summer either", None)],
    "longest": [(LONG, None)],
}
TARGETS = [2, 0, 1]  # of the mixed batch, which is the one trained on
LR = 2e-5


def path(model):
    return Path(__file__).with_name(f"{model}.safetensors")


def head(hidden_size):
    """A classifier's weight and bias, which no checkpoint has."""
    numbers = np.random.RandomState(0).normal(0, 0.05, (3, hidden_size + 1))
    return torch.tensor(numbers[:, 1:], dtype=torch.float32), torch.tensor(numbers[:, 0], dtype=torch.float32)


def spread(size, count):
    return torch.linspace(0, size - 1, min(size, count)).round().long()


def sample(values):
    """Of [..., tokens, width], 12 tokens from the first to the last, and 48 columns."""
    return values[..., spread(values.shape[-2], 12), :][..., spread(values.shape[-1], 48)].float().contiguous()


def sample_weights(tensors, used_ids):
    """[tensors, 32], from tensors under the names of transformers. Most word embeddings would show nothing."""
    flat = [(each[used_ids] if "word_emb" in name else each).flatten() for name, each in sorted(tensors.items())]
    return torch.stack([each[torch.linspace(0, len(each) - 1, 32, dtype=torch.float64).long()] for each in flat])
