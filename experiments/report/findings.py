"""Each finding's record as Markdown, and as a picture."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ..runner.records import Record
from .charts import BELOW, BLUE, DARK_GREY, GREY, ORANGE, panels, save
from .markdown import table

STARTS = {"random": "Random weights", "pretrained": "Pre-trained here", "bert-tiny": "Google's BERT tiny"}
NAIVE_BAYES = "TF-IDF, naive Bayes"
# On all of BLiMP, by Salazar et al. (2020), and by Kauf and Ivanova (2023).
PUBLISHED_BLIMP = {
    "bert-base-cased": {"original": "84.2", "word-l2r": "84.7"},
    "roberta-base": {"original": "85.4", "word-l2r": "86.7"},
}


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"


def _parts_of_speech(record: Record) -> str:
    trained = f"{record['trained']:,} words"
    if record["is_sample"]:
        trained = f"a sample of {trained}"
    embeddings, *layers = record["accuracy"]
    return (
        f"Trained on {trained} and scored on {record['held_out']:,}, the probe gets {_percent(embeddings)} from the "
        f"embeddings, {_percent(layers[0])} from layer 0, and {_percent(max(layers))} from layer {np.argmax(layers)}."
    )


def _dependencies(record: Record) -> str:
    return "\n".join(
        f"- `{name}`: {_percent(found['accuracy'])} by layer {found['layer']}, head {found['head']}, "
        f"against {_percent(found['baseline'])}"
        for name, found in record["relations"].items()
        if name in ("det", "case", "obj")  # The picture and the record have the others.
    )


def _agreement(record: Record) -> str:
    exact_at_subject = record["effects"][0][record["roles"].index("subject")]
    return (
        f"Both verbs are right in {record['both_right']} of the {record['pairs']} pairs. "
        f"The estimate from gradients correlates with the exact map at {record['estimate_correlation']:.2f}. "
        f"At the subject after layer 0 it is {record['estimate_at_subject']:.2f}, "
        f"where the effect is {exact_at_subject:.2f}."
    )


def _blimp(record: Record) -> str:
    columns = [["Phenomenon", *_blimp_phenomena(record)]]
    for model, methods in record["models"].items():
        for method, results in methods.items():
            columns.append([f"{model}, `{method}`", *(_percent(result["accuracy"]) for result in results.values())])
    by_phenomenon = list(zip(*columns, strict=True))
    return f"{blimp_overall(record)}\n\n{table(by_phenomenon, aligned=False)}"


def blimp_overall(record: Record) -> str:
    rows = [["Model", "Method", "Accuracy", "95% interval", "Published"]]
    for model, methods in record["models"].items():
        for method, results in methods.items():
            interval = "–".join(map(_percent, results["all"]["interval"]))
            published = PUBLISHED_BLIMP.get(model, {}).get(method, "")
            rows.append([model, f"`{method}`", _percent(results["all"]["accuracy"]), interval, published])
    sample = f"On {record['pairs']:,} pairs, drawn at random and equally from {record['files']} files:"
    return f"{sample}\n\n{table(rows, aligned=False)}"


def _blimp_phenomena(record: Record) -> list[str]:
    [methods, *_] = record["models"].values()
    return [name.replace("_", " ") for name in methods["original"]]


def _pruning(record: Record) -> str:
    at_random = np.array(record["at_random"])  # [orders, counts]
    rows = [
        [f"Pruned, of {record['heads']}", *map(str, record["pruned"])],
        ["By importance", *map(_percent, record["by_importance"])],
        [f"At random, mean of {len(at_random)}", *map(_percent, at_random.mean(axis=0))],
    ]
    recipe = record["recipe"]
    return (
        f"Fine-tuning took {recipe['epochs']} epochs at a rate of {recipe['lr']:g}. "
        f"Importance is from {record['dev_rows']} dev questions, and accuracy from {record['test_rows']} test "
        f"questions.\n\n{table(rows, aligned=False)}"
    )


def _layers(record: Record) -> str:
    changes = record["weight_change"]
    half = len(changes) // 2
    return (
        f"The layers' matrices moved by {_percent(min(changes))}% to {_percent(max(changes))}% of their norm. "
        f"Accuracy on {record['test_rows']} test questions is {_percent(record['accuracy'])}, and "
        f"{_percent(record['restored_accuracy'][half - 1])} with the embeddings and the lower half restored."
    )


def _pretraining(record: Record) -> str:
    rows = [["Model", "Dev", "Test, by seed", "Mean"]]
    for name, title in STARTS.items():
        result = record["fine_tuning"][name]
        seeds = ", ".join(_percent(seed["test_accuracy"]) for seed in result["seeds"])
        rows.append([title, _percent(result["dev_accuracy"]), seeds, _percent(result["test_accuracy"])])
    baseline = record["naive_bayes"]
    rows.append([NAIVE_BAYES, _percent(baseline["dev_accuracy"]), "", _percent(baseline["test_accuracy"])])
    run = record["pretraining"]
    return (
        f"Pre-training read {run['tokens'] / 1e6:.1f} million tokens in {run['cpu_seconds'] / 60:.0f} minutes of "
        f"processor time. The held-out MLM loss fell from {run['mlm_loss_before']:.2f} to "
        f"{run['mlm_loss_after']:.2f}.\n\n{table(rows, aligned=False)}"
    )


def _draw_probes(axis: Axes, record: Record) -> None:
    layers = range(len(record["accuracy"]))
    axis.plot(layers, record["accuracy"], "o-", color=BLUE, label="probe")
    axis.plot(layers, record["control"], "s-", color=ORANGE, label="control: a random tag for each word")
    axis.set_xticks(layers, ["emb.", *map(str, layers[:-1])])
    axis.set(xlabel="layer", ylabel="test accuracy", ylim=(0, 1))
    axis.legend(frameon=False, loc="lower left")


def _draw_heads(axis: Axes, record: Record) -> None:
    relations = record["relations"]
    places = np.arange(len(relations))
    heads = [found["accuracy"] for found in relations.values()]
    offsets = [found["baseline"] for found in relations.values()]
    axis.bar(places - 0.2, heads, width=0.4, color=BLUE, label="best head")
    axis.bar(places + 0.2, offsets, width=0.4, color=GREY, label="best offset")
    axis.set_xticks(places, relations, rotation=30)
    axis.set(ylabel="test accuracy", ylim=(0, 1))
    axis.figure.legend(frameon=False, loc=BELOW, ncols=2)


def _draw_effects(axis: Axes, record: Record) -> None:
    cells = axis.pcolormesh(record["effects"], cmap="Blues", vmin=0, vmax=1)
    axis.set_xticks(np.arange(len(record["roles"])) + 0.5, record["roles"], rotation=30)
    layers = np.arange(len(record["effects"]))
    axis.set_yticks(layers + 0.5, map(str, layers))
    axis.set(ylabel="layer")
    axis.figure.colorbar(cells, label="mean effect", boundaries=np.linspace(0, 1, 11))


def _draw_phenomena(axis: Axes, record: Record) -> None:
    phenomena = _blimp_phenomena(record)
    series = {
        f"{model}, {method}": list(results.values())
        for model, methods in record["models"].items()
        for method, results in methods.items()
    }
    offsets = np.linspace(-0.25, 0.25, len(series))
    colours = itertools.cycle([BLUE, BLUE, ORANGE, ORANGE])  # a model's two methods share a colour
    fills = itertools.cycle(["full", "none"])
    for (label, results), offset, colour, fill in zip(series.items(), offsets, colours, fills, strict=False):
        places = np.arange(len(phenomena)) + offset
        lows, highs = zip(*(result["interval"] for result in results), strict=True)
        axis.vlines(places, lows, highs, color=colour, linewidth=1)
        accuracies = [result["accuracy"] for result in results]
        axis.plot(places, accuracies, "o", color=colour, fillstyle=fill, markersize=4, label=label)
    axis.set_xticks(range(len(phenomena)), phenomena, rotation=30, horizontalalignment="right", fontsize=8)
    axis.set(ylabel="accuracy")
    axis.figure.legend(frameon=False, loc=BELOW, ncols=2)


def _draw_pruning(axis: Axes, record: Record) -> None:
    axis.plot(record["pruned"], record["by_importance"], "o-", color=BLUE, label="least important first")
    lines = axis.plot(record["pruned"], np.transpose(record["at_random"]), ".-", color=GREY, zorder=1)
    lines[0].set_label("random orders")
    axis.set(xlabel=f"heads pruned, of {record['heads']}", ylabel="test accuracy", ylim=(0, 1))
    axis.legend(frameon=False, loc="lower left")


def _draw_changes(axis: Axes, record: Record) -> None:
    axis.plot(record["piece_cosine"], "o-", color=BLUE, label="cosine, before and after: word pieces")
    axis.plot(record["cls_cosine"], "s-", color=ORANGE, label="cosine, before and after: [CLS]")
    axis.plot(record["restored_accuracy"], "^--", color=DARK_GREY, label="accuracy, restored up to this layer")
    axis.set_xticks(range(len(record["cls_cosine"])))
    axis.set(xlabel="layer")
    axis.legend(frameon=False, loc="lower left")


def _draw_seeds(axis: Axes, record: Record) -> None:
    for place, name in enumerate(STARTS):
        scores = [seed["test_accuracy"] for seed in record["fine_tuning"][name]["seeds"]]
        axis.plot(scores, [place] * len(scores), "o", color=BLUE, alpha=0.6)
    axis.plot(record["naive_bayes"]["test_accuracy"], len(STARTS), "s", color=DARK_GREY)
    axis.set_yticks(range(len(STARTS) + 1), [*STARTS.values(), NAIVE_BAYES])
    axis.set(xlabel="accuracy", ylim=(len(STARTS) + 0.5, -0.5))


class View(NamedTuple):
    title: str
    text: Callable[[Record], str]
    fill: Callable[[Axes, Record], None]

    def draw(self, record: Record, path: Path) -> None:
        figure, [axis] = panels(1, columns=1, size=(7, 3.2))
        self.fill(axis, record)
        save(figure, self.title, path)


VIEWS = {
    "parts-of-speech": View("Parts of speech, by a linear probe", _parts_of_speech, _draw_probes),
    "dependencies": View("The best head for each relation", _dependencies, _draw_heads),
    "agreement": View("Where the subject's number is", _agreement, _draw_effects),
    "blimp": View("BLiMP, with 95% intervals", _blimp, _draw_phenomena),
    "pruning": View("Accuracy as heads are pruned", _pruning, _draw_pruning),
    "layers": View("What fine-tuning changes", _layers, _draw_changes),
    "pretraining": View("Test accuracy on rt, by seed", _pretraining, _draw_seeds),
}


def draw(measured: Callable[[str], Record], folder: Path) -> None:
    for name, view in VIEWS.items():
        view.draw(measured(name), folder / f"{name}.svg")
