"""`make benchmark-docbert`: what each of DocBERT's models scores on Reuters, beside its size and its speed.

All are timed in one run. The SVM is trained whole. The others are timed on a sample, which is scaled to an epoch.
"""

import argparse
import timeit
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from torch import nn

from minibert import Bert, Classifier

from ..baselines.linear import LinearModel
from ..baselines.neural import Learner
from ..baselines.scoring import Predict
from ..papers import docbert
from ..papers.cells import NEURAL, Cell, Line
from ..papers.scales import Options
from ..report.charts import BLUE, ORANGE, panels, save
from ..report.markdown import Rows, duration, percent, table
from ..report.outcomes import recorded
from ..runner import records
from ..runner.arguments import parse_with_output
from ..runner.machine import provenance
from ..runner.records import Record
from ..runner.samples import Split, whole_split

# The texts that are timed. They are spread evenly, since Reuters is in order of date.
NEURAL_ROWS = 512
BERT_ROWS = 48
TEST_ROWS = 128


@dataclass
class Costs:
    epoch_seconds: float
    parameters: int
    texts_per_second: float


class Model(NamedTuple):
    name: str
    score: float | None  # None if it has no record
    parameters: int
    epochs: int
    training_seconds: float  # for that many epochs
    texts_per_second: float


def cell_of(name: str) -> Cell:
    return docbert.DEFAULTS if name == "BERT-base" else docbert.cell("reuters", name)


def time_linear(cell: Cell, train: Split) -> Costs:
    model = LinearModel(cell)
    seconds = timeit.timeit(lambda: model.fit(train), number=1)
    return Costs(seconds, model.count_parameters(), _texts_per_second(model.predict))


def time_neural(cell: Cell, train: Split) -> Costs:
    learner = Learner(cell, "cpu")
    sample = train.evenly(NEURAL_ROWS)
    learner.train_epoch(sample.first(8), 0)  # a warm-up
    seconds = timeit.timeit(lambda: learner.train_epoch(sample, 0), number=1)
    epoch_seconds = seconds * len(train.texts) / len(sample.texts)
    return Costs(epoch_seconds, _count_parameters(learner.model), _texts_per_second(learner.predict))


def time_bert(cell: Cell, train: Split) -> Costs:
    options: Options = cell.recipe | {"epochs": 1, "dev_share": 0, "precision": "fp32"}
    model = Classifier(cell.model, device="cpu", quiet=True, **options).fit(*train.evenly(BERT_ROWS))
    [epoch] = model.history_
    # So few texts are not of the usual length, so the time is scaled by tokens and not by texts.
    bert = Bert.load(cell.model, device="cpu")
    all_tokens = sum(min(len(bert.tokenize(text)) + 2, cell.options["max_length"]) for text in train.texts)
    epoch_seconds = epoch["seconds"] * all_tokens / epoch["tokens"]
    return Costs(epoch_seconds, _count_parameters(model.network), _texts_per_second(model.predict))


def _texts_per_second(predict: Predict) -> float:
    """From strings to labels."""
    texts = whole_split("reuters", "test").evenly(TEST_ROWS).texts
    predict(texts[:8])  # a warm-up
    return len(texts) / timeit.timeit(lambda: predict(texts), number=1)


def _count_parameters(network: nn.Module) -> int:
    return sum(weight.numel() for weight in network.parameters())


def models(measured: Record, done: list[Record]) -> list[Model]:
    """Each model's measured costs, with the score and the epochs of its run."""
    found = []
    for name, costs in measured["costs"].items():
        cell = cell_of(name)
        [outcomes] = recorded([Line(name, cell)], done, "paper")
        runs = [outcome.records[0] for outcome in outcomes if outcome.records[0]["model"] == cell.model]
        run = runs[0] if runs else {}
        epochs = len(run["dev_by_epoch"]) if "dev_by_epoch" in run else 1
        seconds = epochs * costs["epoch_seconds"]
        found.append(Model(name, run.get("micro_f1"), costs["parameters"], epochs, seconds, costs["texts_per_second"]))
    return found


def rows(models: list[Model]) -> Rows:
    lines = [["Reuters", "Test micro F1", "Trained parameters", "Epochs", "Training", "Prediction, texts a second"]]
    for model in models:
        epochs = str(model.epochs) if model.score and model.name != "SVM" else ""
        training = duration(model.training_seconds)
        if not model.score:
            training += " an epoch"
        score = percent(model.score) or "not run"
        size = f"{model.parameters / 1e6:.2f} M"
        lines.append([model.name, score, size, epochs, training, f"{model.texts_per_second:,.0f}"])
    return lines


def chart(models: list[Model], path: Path) -> None:
    titles = {
        "parameters": "trained parameters",
        "training_seconds": "seconds of training",
        "texts_per_second": "texts predicted a second",
    }
    ranked = sorted((100 * model.score, model) for model in models if model.score)
    figure, axes = panels(len(titles), columns=3, size=(3.8, 3.4))
    for axis, (cost, title) in zip(axes, titles.items(), strict=True):
        for rank, (score, model) in enumerate(ranked):
            point = getattr(model, cost), score
            axis.plot(*point, "o", color=ORANGE if model.name in ("SVM", "BERT-base") else BLUE)
            shift, side = (-5, "right") if rank % 2 else (5, "left")  # The names of like scores must stay apart.
            axis.annotate(model.name, point, (shift, 0), textcoords="offset points", ha=side, va="center", fontsize=8)
        axis.set(xscale="log", xlabel=title, ylabel="test micro F1")
        axis.margins(0.3, 0.1)
    save(figure, "Reuters: what each model's score costs", path)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark.tradeoff", description=__doc__)
    args = parse_with_output(parser, argv, "runs/reproduce", "records.jsonl")
    train = whole_split("reuters", "train")
    timers = {"SVM": time_linear, **dict.fromkeys(NEURAL, time_neural), "BERT-base": time_bert}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Long texts are cut.
        costs = {name: timer(cell_of(name), train) for name, timer in timers.items()}
    record: Record = provenance("cpu")
    record["costs"] = {name: asdict(measured) for name, measured in costs.items()}
    records.write_json(args.out / "tradeoff.json", record)
    found = models(record, records.read(args.records))
    chart(found, args.out / "tradeoff.svg")
    print(table(rows(found)))


if __name__ == "__main__":
    main()
