"""DocBERT's point, on Reuters: what each model scores, beside what it costs."""

from pathlib import Path
from typing import Any, NamedTuple

from ..papers import docbert
from ..papers.cells import Line
from ..runner import records
from ..runner.estimate import duration
from .charts import OURS, OURS_TOO, panels, save
from .outcomes import recorded
from .tables import percent


class Model(NamedTuple):
    name: str
    score: float | None  # None if it has no record
    parameters: int
    epochs: int
    training_seconds: float  # for that many epochs
    texts_per_second: float


def models(measured: dict[str, Any], done: list[records.Record]) -> list[Model]:
    found = []
    for name, costs in measured["costs"].items():
        cell = docbert.DEFAULTS if name == "BERT-base" else docbert.cell("reuters", name)
        [runs] = recorded([Line(name, cell)], done, "paper")
        record = next((each.records[0] for each in runs if each.records[0]["model"] == cell.model), {})
        epochs = len(record.get("dev_by_epoch", [0]))
        size, seconds = costs["parameters"], epochs * costs["epoch_seconds"]
        found.append(Model(name, record.get("micro_f1"), size, epochs, seconds, costs["texts_per_second"]))
    return found


def rows(models: list[Model]) -> list[list[str]]:
    table = [["Reuters", "Test micro F1", "Trained parameters", "Epochs", "Training", "Prediction, texts a second"]]
    for name, score, parameters, epochs, seconds, speed in models:
        training = (
            [str(epochs) * (name != "SVM"), duration(seconds)] if score else ["", f"{duration(seconds)} an epoch"]
        )
        table.append([name, percent(score) or "not run", f"{parameters / 1e6:.2f} M", *training, f"{speed:,.0f}"])
    return table


def chart(models: list[Model], path: Path) -> None:
    costs = {"parameters": "trained parameters", "training_seconds": "seconds of training"}
    costs["texts_per_second"] = "texts predicted a second"
    figure, axes = panels(len(costs), columns=3, size=(3.8, 3.4))
    for axis, (cost, title) in zip(axes, costs.items(), strict=True):
        ranked = sorted((model for model in models if model.score), key=lambda model: model.score or 0)
        for rank, model in enumerate(ranked):
            point = getattr(model, cost), 100 * (model.score or 0)
            axis.plot(*point, "o", color=OURS_TOO if model.name in ("SVM", "BERT-base") else OURS)
            shift, side = (-5, "right") if rank % 2 else (5, "left")  # so that the names of like scores stay apart
            axis.annotate(model.name, point, (shift, 0), textcoords="offset points", ha=side, va="center", fontsize=8)
        axis.set(xscale="log", xlabel=title, ylabel="test micro F1")
        axis.margins(0.3, 0.1)
    save(figure, "Reuters: what each model's score costs", path)
