"""What is pre-training worth? Pre-train a small BERT on IMDB's training reviews, and fine-tune it on rt.

Beside it stand the same network from random weights, Google's BERT tiny, and naive Bayes, which needs no network.
"""

import math
import statistics
from argparse import Namespace
from pathlib import Path

from minibert import Classifier, load_dataset, pretrain

from ..papers.scales import Options
from ..runner.records import Record, digest, read_json
from ..runner.samples import SPLITS, Split
from ..runner.speaking import say
from .progress import Progress

PRETRAINING: Options = {
    "layers": 2,
    "hidden_size": 128,
    "heads": 4,
    "vocab_size": 8000,
    "max_length": 64,
    "epochs": 8,  # about an hour on one core
    "batch_size": 64,
    "lr": 1.5e-3,
}
SNAPSHOT_EVERY = 10_000  # updates; the first snapshot has the random weights
# MLM alone teaches [CLS] nothing, so all three networks are read by the mean of their tokens.
FINE_TUNING: Options = {"batch_size": 32, "pooling": "mean", "max_length": 64, "epochs": 2}
RATES = [2e-4, 5e-4, 1e-3, 2e-3]
SEEDS = 3


def measure(args: Namespace) -> Record:
    reviews = at_most(Split(*load_dataset("imdb").train), args.sentences).texts
    rt = load_dataset("rt")
    splits = {name: at_most(Split(*getattr(rt, name)), args.sentences) for name in SPLITS}
    baseline = naive_bayes(splits)

    work = args.out / "pretraining" / digest([PRETRAINING, args.sentences])
    progress = Progress(work / "progress.json")
    folder = work / "model"
    pretraining = pretrained(reviews, folder, progress)
    starts = {"pretrained": folder, "random": folder / "snapshots" / "step-0", "bert-tiny": "bert-tiny"}
    fine_tuning = {name: fine_tuned(name, model, splits, progress) for name, model in starts.items()}
    return {"pretraining": pretraining, "fine_tuning": fine_tuning, "naive_bayes": baseline}


def naive_bayes(splits: dict[str, Split]) -> Record:
    """On the TF-IDF of single words, with scikit-learn's defaults."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfVectorizer(), MultinomialNB())
    model.fit(*splits["train"])
    return {"dev_accuracy": model.score(*splits["dev"]), "test_accuracy": model.score(*splits["test"])}


def pretrained(reviews: list[str], folder: Path, progress: Progress) -> Record:
    entry = progress.entry(**PRETRAINING)
    if "tokens" not in entry:
        with progress.timing(entry):
            entry |= pretrain(reviews, folder, resume=True, snapshot_every=SNAPSHOT_EVERY, device="cpu", **PRETRAINING)
            history = read_json(folder / "config.json")["minibert"]["training"]["history"]
            entry["losses"] = [epoch["loss"] for epoch in history]
            entry["tokens"] = sum(epoch["tokens"] for epoch in history)
    return {"settings": PRETRAINING, **entry}


def fine_tuned(name: str, model: str | Path, splits: dict[str, Split], progress: Progress) -> Record:
    """The rate is chosen by the first seed's accuracy on dev, and then serves every seed."""

    def fit(lr: float, seed: int) -> Record:
        entry = progress.entry(model=name, lr=lr, seed=seed, **FINE_TUNING)
        if "test_accuracy" not in entry:
            with progress.timing(entry):
                classifier = Classifier(
                    model, lr=lr, head_lr=lr, seed=seed, metric="accuracy", device="cpu", quiet=True, **FINE_TUNING
                )
                classifier.fit(*splits["train"], dev=splits["dev"])
                entry["dev_accuracy"] = classifier.score(*splits["dev"])
                entry["test_accuracy"] = classifier.score(*splits["test"])
            say(f"{name}, lr {lr:g}, seed {seed}: dev accuracy {entry['dev_accuracy']:.4f}")
        return {"lr": lr, "seed": seed, **entry}

    grid = [fit(lr, seed=0) for lr in RATES]
    best = max(grid, key=lambda run: run["dev_accuracy"])
    seeds = [fit(best["lr"], seed) for seed in range(SEEDS)]
    return {
        "settings": FINE_TUNING | {"rows": {split: len(rows.texts) for split, rows in splits.items()}},
        "grid": [{"lr": run["lr"], "dev_accuracy": run["dev_accuracy"]} for run in grid],
        "lr": best["lr"],
        "seeds": seeds,
        "dev_accuracy": statistics.mean(run["dev_accuracy"] for run in seeds),
        "test_accuracy": statistics.mean(run["test_accuracy"] for run in seeds),
    }


def at_most(split: Split, rows: int | None) -> Split:
    """The rows are evenly spaced, since the datasets are sorted by label."""
    return split.every(math.ceil(len(split.texts) / rows)) if rows else split
