"""What is pre-training worth? Pre-train a small BERT on IMDB's training reviews, and fine-tune it on rt.

Beside it are fine-tuned the same network and vocabulary from random weights, and Google's BERT tiny.
Run the same command again to go on after a stop.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from minibert import Classifier, MinibertError, load_dataset, pretrain

from ..benchmark.measure import save

PRETRAINING = {
    "layers": 2,
    "hidden_size": 128,
    "heads": 4,
    "vocab_size": 8000,
    "max_length": 64,
    "epochs": 3,
    "batch_size": 64,
}
PRETRAINING_LR = 1.5e-3
RATES = [2e-4, 5e-4, 1e-3, 2e-3, 4e-3]
SNAPSHOT_EVERY = 2000  # updates; the first snapshot has the random weights
# MLM alone teaches [CLS] nothing, so all three models are read by the mean of their tokens.
FINE_TUNING = {"batch_size": 32, "pooling": "mean"}


class Notebook:
    """What has been done so far, in a file, so that a stopped run loses neither its results nor its seconds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, dict[str, Any]] = json.loads(path.read_text()) if path.exists() else {}

    def entry(self, **settings: Any) -> dict[str, Any]:
        """Known by its settings, so that work with other settings is never taken for it."""
        return self.entries.setdefault(json.dumps(settings, sort_keys=True), {"seconds": 0.0, "cpu_seconds": 0.0})

    @contextmanager
    def timing(self, entry: dict[str, Any]) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        try:
            yield
        finally:
            entry["seconds"] += time.perf_counter() - wall
            entry["cpu_seconds"] += time.process_time() - cpu
            self.path.parent.mkdir(parents=True, exist_ok=True)
            (draft := self.path.with_suffix(".part")).write_text(json.dumps(self.entries, indent=1))
            draft.replace(self.path)


def pretrained(folder: Path, args: argparse.Namespace, notebook: Notebook) -> dict[str, Any]:
    options = {name: vars(args)[name] for name in (*PRETRAINING, "lr")}
    settings = options | {"reviews": args.reviews}
    entry = notebook.entry(**settings)
    if "tokens" not in entry:
        reviews, _ = thinned(load_dataset("imdb").train, args.reviews)
        with notebook.timing(entry):
            entry |= pretrain(reviews, folder, resume=True, snapshot_every=SNAPSHOT_EVERY, device="cpu", **options)
            history = json.loads((folder / "config.json").read_text())["minibert"]["training"]["history"]
            entry |= {"history": history, "tokens": sum(epoch["tokens"] for epoch in history)}
    return {"settings": settings, **entry}


def fine_tuned(name: str, model: str | Path, args: argparse.Namespace, notebook: Notebook) -> dict[str, Any]:
    """The rate is chosen by the first seed's accuracy on dev, and then serves every seed."""
    data = load_dataset("rt")
    train, dev, test = (thinned(split, args.rows) for split in (data.train, data.dev, data.test))
    options: dict[str, Any] = FINE_TUNING | {"max_length": args.max_length, "epochs": args.tuning_epochs}

    def fit(lr: float, seed: int) -> dict[str, Any]:
        entry = notebook.entry(model=name, lr=lr, seed=seed, rows=args.rows, **options)
        if "test_accuracy" not in entry:
            with notebook.timing(entry):
                classifier = Classifier(
                    model, lr=lr, head_lr=lr, seed=seed, metric="accuracy", device="cpu", quiet=True, **options
                )
                classifier.fit(*train, dev=dev)
                entry |= {"dev_accuracy": classifier.score(*dev), "test_accuracy": classifier.score(*test)}
            print(f"{name}, lr {lr:g}, seed {seed}: dev accuracy {entry['dev_accuracy']:.4f}", file=sys.stderr)
        return {"lr": lr, "seed": seed, **entry}

    grid = [fit(lr, seed=0) for lr in args.rates]
    best = max(grid, key=lambda run: run["dev_accuracy"])
    seeds = [best, *(fit(best["lr"], seed) for seed in range(1, args.seeds))]
    return {
        "settings": options | {"rows": {"train": len(train[0]), "dev": len(dev[0]), "test": len(test[0])}},
        "grid": [{"lr": run["lr"], "dev_accuracy": run["dev_accuracy"]} for run in grid],
        "lr": best["lr"],
        "seeds": seeds,
        **{key: statistics.mean(run[key] for run in seeds) for key in ("dev_accuracy", "test_accuracy")},
        **{key: sum(run[key] for run in grid + seeds[1:]) for key in ("seconds", "cpu_seconds")},
    }


def thinned(split: Any, rows: int | None) -> tuple[list[str], list[str]]:
    """At most so many rows, evenly spaced, since the datasets are sorted by label."""
    stride = -(-len(split.texts) // rows) if rows else 1
    return split.texts[::stride], split.labels[::stride]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="gets pretraining.json, and the models in pretraining/")
    for name, default in (PRETRAINING | {"lr": PRETRAINING_LR}).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default, help="of pre-training")
    parser.add_argument("--reviews", type=int, help="pre-train on at most so many")
    parser.add_argument("--rows", type=int, help="of each of rt's splits, at most")
    parser.add_argument("--tuning-epochs", type=int, default=2, help="of each fine-tuning")
    parser.add_argument("--rates", type=float, nargs="+", default=RATES, help="tried in fine-tuning")
    parser.add_argument("--seeds", type=int, default=3, help="of fine-tuning")
    args = parser.parse_args(argv)

    folder, notebook = args.out / "pretraining" / "model", Notebook(args.out / "pretraining" / "notebook.json")
    starts = {"pretrained": folder, "random": folder / "snapshots" / "step-0", "bert-tiny": "bert-tiny"}
    try:
        pretraining = pretrained(folder, args, notebook)
        models = {name: fine_tuned(name, model, args, notebook) for name, model in starts.items()}
    except MinibertError as error:
        parser.error(str(error))
    save(args.out / "pretraining.json", threads=torch.get_num_threads(), pretraining=pretraining, fine_tuning=models)
    for name, result in models.items():
        print(f"{name}: test accuracy {result['test_accuracy']:.4f} at lr {result['lr']:g}")


if __name__ == "__main__":
    main()
