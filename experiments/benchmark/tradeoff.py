"""`make benchmark-docbert`: the size and the speed of each of DocBERT's models on Reuters, timed in one run.

The SVM is trained whole. The others are timed over a sample of the training texts, and that is scaled to an epoch.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from minibert import Bert, Classifier

from ..baselines.linear import fit_linear, linear_splits
from ..baselines.neural import Learner
from ..papers import docbert
from ..papers.cells import NEURAL, Cell
from ..report import tradeoff
from ..report.markdown import table
from ..runner import records
from ..runner.machine import commit, hardware
from ..runner.samples import sample

Costs = dict[str, float]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def spread(rows: Any, count: int) -> Any:
    """Evenly through the split, which is in order of date."""
    return rows[:: len(rows) // count][:count]


def speed(predict: Callable[[list[str]], object], texts: list[str]) -> Costs:
    """From strings to labels."""
    predict(texts[:8])
    return {"texts_per_second": len(texts) / seconds(lambda: predict(texts))}


def linear(cell: Cell, test: list[str]) -> Costs:
    train, started = linear_splits(cell)["train"], time.perf_counter()
    model = fit_linear(cell, *train)
    costs = {"epoch_seconds": time.perf_counter() - started}
    parameters = sum(each.coef_.size + 1 for each in model[-1].estimators_ if hasattr(each, "coef_"))
    return costs | {"parameters": parameters} | speed(model.predict, test)


def neural(cell: Cell, test: list[str], rows: int) -> Costs:
    learner, whole = Learner(cell, "cpu"), sample(cell, "train")[0]
    texts, truth = spread(whole, rows), spread(learner.truth("train"), rows)
    learner.train_epoch(texts[:8], truth, 0)
    costs = {"epoch_seconds": seconds(lambda: learner.train_epoch(texts, truth, 0)) * len(whole) / len(texts)}
    parameters = sum(weight.numel() for weight in learner.model.parameters())
    return costs | {"parameters": parameters} | speed(learner.predict, test)


def bert(cell: Cell, test: list[str], rows: int) -> Costs:
    texts, labels = sample(cell, "train")
    options: dict[str, Any] = cell.recipe | {
        "epochs": 1,
        "dev_share": 0,
        "device": "cpu",
        "precision": "fp32",
        "quiet": True,
    }
    model = Classifier(cell.model, **options).fit(spread(texts, rows), spread(labels, rows))
    # So few texts are not of the usual length, so tokens are counted and not texts.
    [epoch] = model.history_
    costs = {"epoch_seconds": epoch["seconds"] * count_tokens(cell, texts) / epoch["tokens"]}
    return costs | {"parameters": sum(map(torch.numel, model.network.parameters()))} | speed(model.predict, test)


def count_tokens(cell: Cell, texts: list[str]) -> int:
    tokenize = Bert.load(cell.model, device="cpu").tokenize
    return sum(min(len(tokenize(text)) + 2, cell.options["max_length"]) for text in texts)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark.tradeoff", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"))
    parser.add_argument("--records", type=Path, help="with the scores; default: records.jsonl in that folder")
    args = parser.parse_args(argv)
    svm = docbert.cell("reuters", "SVM")
    test = spread(sample(svm, "test")[0], 128)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of texts that are cut
        costs = {"SVM": linear(svm, test)}
        costs |= {name: neural(docbert.cell("reuters", name), test, 512) for name in NEURAL}
        costs["BERT-base"] = bert(docbert.DEFAULTS, test, 48)
    record = {"hardware": hardware("cpu"), "commit": commit(), "costs": costs}
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "tradeoff.json").write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    models = tradeoff.models(record, records.read(args.records or args.out / "records.jsonl"))
    tradeoff.chart(models, args.out / "tradeoff.svg")
    print(table(tradeoff.rows(models)))


if __name__ == "__main__":
    main()
