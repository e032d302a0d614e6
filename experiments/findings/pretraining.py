"""What is pre-training worth? Pre-train a small BERT on IMDB's training reviews, and fine-tune it on rt.

Beside it are fine-tuned the same network and vocabulary from random weights, and Google's BERT tiny.
Run the same command again to go on after a stop.
"""

import argparse
import json
import math
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch

from minibert import Classifier, load_dataset, pretrain

from ..papers.scales import Options
from ..runner.records import Record, read_json, save_measurement, write_json
from ..runner.samples import SPLITS, Split
from ..runner.speaking import exit_status, say

PRETRAINING = {
    "layers": 2,
    "hidden_size": 128,
    "heads": 4,
    "vocab_size": 8000,
    "max_length": 64,
    "epochs": 3,
    "batch_size": 64,
    "lr": 1.5e-3,
}
RATES = [2e-4, 5e-4, 1e-3, 2e-3, 4e-3]
SNAPSHOT_EVERY = 2000  # updates; the first snapshot has the random weights
# MLM alone teaches [CLS] nothing, so all three models are read by the mean of their tokens.
FINE_TUNING: Options = {"batch_size": 32, "pooling": "mean"}


class Progress:
    """What has been done so far, in a file, so that a stopped run loses neither its results nor its seconds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries = read_json(path) if path.exists() else {}

    def entry(self, **settings: object) -> Record:
        """Known by its settings, so that work with other settings is never taken for it."""
        return self.entries.setdefault(json.dumps(settings, sort_keys=True), {"seconds": 0.0, "cpu_seconds": 0.0})

    @contextmanager
    def timing(self, entry: Record) -> Iterator[None]:
        """Adds the block's time to the entry, and saves the file, however the block ends."""
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        try:
            yield
        finally:
            entry["seconds"] += time.perf_counter() - wall_start
            entry["cpu_seconds"] += time.process_time() - cpu_start
            write_json(self.path, self.entries)


def pretrained(folder: Path, args: argparse.Namespace, progress: Progress) -> Record:
    options = {name: vars(args)[name] for name in PRETRAINING}
    settings = options | {"reviews": args.reviews}
    entry = progress.entry(**settings)
    if "tokens" not in entry:
        reviews = at_most(Split(*load_dataset("imdb").train), args.reviews).texts
        with progress.timing(entry):
            entry |= pretrain(reviews, folder, resume=True, snapshot_every=SNAPSHOT_EVERY, device="cpu", **options)
            entry["history"] = read_json(folder / "config.json")["minibert"]["training"]["history"]
            entry["tokens"] = sum(epoch["tokens"] for epoch in entry["history"])
    return {"settings": settings, **entry}


def fine_tuned(name: str, model: str | Path, args: argparse.Namespace, progress: Progress) -> Record:
    """The rate is chosen by the first seed's accuracy on dev, and then serves every seed."""
    data = load_dataset("rt")
    splits = {split: at_most(Split(*getattr(data, split)), args.rows) for split in SPLITS}
    options = FINE_TUNING | {"max_length": args.max_length, "epochs": args.tuning_epochs}

    def fit(lr: float, seed: int) -> Record:
        entry = progress.entry(model=name, lr=lr, seed=seed, rows=args.rows, **options)
        if "test_accuracy" not in entry:
            with progress.timing(entry):
                classifier = Classifier(
                    model, lr=lr, head_lr=lr, seed=seed, metric="accuracy", device="cpu", quiet=True, **options
                )
                classifier.fit(*splits["train"], dev=splits["dev"])
                entry["dev_accuracy"] = classifier.score(*splits["dev"])
                entry["test_accuracy"] = classifier.score(*splits["test"])
            say(f"{name}, lr {lr:g}, seed {seed}: dev accuracy {entry['dev_accuracy']:.4f}")
        return {"lr": lr, "seed": seed, **entry}

    grid = [fit(lr, seed=0) for lr in args.rates]
    best = max(grid, key=lambda run: run["dev_accuracy"])
    other_seeds = [fit(best["lr"], seed) for seed in range(1, args.seeds)]
    seeds = [best, *other_seeds]
    return {
        "settings": options | {"rows": {split: len(rows.texts) for split, rows in splits.items()}},
        "grid": [{"lr": run["lr"], "dev_accuracy": run["dev_accuracy"]} for run in grid],
        "lr": best["lr"],
        "seeds": seeds,
        "dev_accuracy": statistics.mean(run["dev_accuracy"] for run in seeds),
        "test_accuracy": statistics.mean(run["test_accuracy"] for run in seeds),
        "seconds": sum(run["seconds"] for run in grid + other_seeds),
        "cpu_seconds": sum(run["cpu_seconds"] for run in grid + other_seeds),
    }


def at_most(split: Split, rows: int | None) -> Split:
    """The rows are evenly spaced, since the datasets are sorted by label."""
    return split.every(math.ceil(len(split.texts) / rows)) if rows else split


def study(args: argparse.Namespace) -> None:
    folder = args.out / "pretraining" / "model"
    progress = Progress(args.out / "pretraining" / "notebook.json")
    pretraining = pretrained(folder, args, progress)
    starts = {"pretrained": folder, "random": folder / "snapshots" / "step-0", "bert-tiny": "bert-tiny"}
    results = {name: fine_tuned(name, model, args, progress) for name, model in starts.items()}
    threads = torch.get_num_threads()
    save_measurement(args.out / "pretraining.json", threads=threads, pretraining=pretraining, fine_tuning=results)
    for name, result in results.items():
        print(f"{name}: test accuracy {result['test_accuracy']:.4f} at lr {result['lr']:g}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="gets pretraining.json, and the models in pretraining/")
    for name, default in PRETRAINING.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default, help="of pre-training")
    parser.add_argument("--reviews", type=int, help="pre-train on at most so many")
    parser.add_argument("--rows", type=int, help="of each of rt's splits, at most")
    parser.add_argument("--tuning-epochs", type=int, default=2, help="of each fine-tuning")
    parser.add_argument("--rates", type=float, nargs="+", default=RATES, help="tried in fine-tuning")
    parser.add_argument("--seeds", type=int, default=3, help="of fine-tuning")
    return exit_status(study, parser.parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
