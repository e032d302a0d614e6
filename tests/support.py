"""What several test files need, and that is not a fixture."""

import csv
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from minibert import Classifier
from minibert.finetuning.validation import Validation
from minibert.model.config import Config
from minibert.model.heads import ClassifierModel
from minibert.model.modern import ModernConfig
from minibert.text.sequences import Tokens
from minibert.training.trainer import DevScore

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("MINIBERT_DATA", "no such folder"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="set MINIBERT_DATA to a folder with the papers' datasets")
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
]

FAST = {
    "model": "bert-tiny",
    "epochs": 4,
    "batch_size": 8,
    "lr": 1e-3,
    "device": "cpu",
    "precision": "fp32",
    "quiet": True,
}
THINGS = {
    "animal": ["dog", "cat", "horse", "rabbit", "sheep", "tiger", "mouse", "wolf"],
    "city": ["paris", "london", "tokyo", "berlin", "madrid", "cairo", "sydney", "moscow"],
    "food": ["bread", "cheese", "rice", "soup", "butter", "pasta", "cake", "salad"],
}
FRAMES = ["{}", "i thought about {} all day", "she wrote a long and careful letter about {} last week", "{} again"]


def examples():
    """96 texts of three labels, which BERT tiny learns in a second."""
    rows = [(frame.format(word), label) for frame in FRAMES for label, words in THINGS.items() for word in words]
    return [text for text, _ in rows], [label for _, label in rows]


def tagged_examples():
    """Sentences like those, as words and IOB2 tags."""
    things = [(label, word) for label, words in THINGS.items() for word in words] + [("city", "new york")] * 2
    sentences, tags = [], []
    for before, after in (frame.split("{}") for frame in FRAMES):
        for label, thing in things:
            marks = [f"{'I' if n else 'B'}-{label}" for n in range(len(thing.split()))]
            sentences.append((before + thing + after).split())
            tags.append(["O"] * len(before.split()) + marks + ["O"] * len(after.split()))
    return sentences, tags


def questions():
    """Pairs of (question, context), and each one's span. Every third has no answer."""
    pairs, spans = [], []
    for number in range(16):
        animal, city = THINGS["animal"][number % 8], THINGS["city"][(number + number // 8) % 8]
        context = f"Her {animal} lives in {city} now." if number % 2 == 0 else f"In {city} she saw a {animal}."
        for kind, answer in (("animal", animal), ("city", city), ("food", None)):
            pairs.append((f"Which {kind}?", context))
            spans.append(answer and (context.index(answer), context.index(answer) + len(answer)))
    return pairs, spans


def tiny(**options):
    return Classifier(**FAST | options)


def write_csv(path, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def small_model(pooling="cls", **sizes):
    torch.manual_seed(0)
    usual = {"vocab_size": 99, "hidden_size": 32, "layers": 2, "heads": 4, "feed_forward_size": 64}
    return ClassifierModel(Config(**usual | sizes), 3, pooling).eval()


def small_modern_model(**settings):
    """Its layers are global, local and local, so that the shortened last one has a window too."""
    torch.manual_seed(0)
    usual = {"vocab_size": 99, "hidden_size": 32, "layers": 3, "heads": 4, "feed_forward_size": 48, "window": 4}
    return ClassifierModel(ModernConfig(**usual | settings), 3).eval()


def random_sequences(lengths):
    rng = np.random.default_rng(0)
    return [Tokens(rng.integers(1, 99, length), rng.integers(2, size=length)) for length in lengths]


def flat_weights(classifier):
    return torch.cat([tensor.flatten() for tensor in classifier.network.state_dict().values()])


def script_dev_scores(monkeypatch, scores, losses=(0.0,) * 9):
    """Gives each epoch its dev accuracy and loss. Returns the list that receives the head's weights after each."""
    heads, validate = [], Validation.validate

    def scripted(self, model):
        score = DevScore(scores[len(heads)], losses[len(heads)])
        heads.append(model.network.classifier.weight.clone())
        real = validate(self, model)
        return real._replace(scores=real.scores | {"accuracy": score.score}, dev_score=score)

    monkeypatch.setattr(Validation, "validate", scripted)
    return heads
