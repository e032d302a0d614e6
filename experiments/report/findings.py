"""The findings' records as tables and pictures."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from ..runner.records import Record
from .charts import BELOW, BLUE, GREY, ORANGE, panels, save
from .markdown import Rows, percent

STARTS = {"random": "Random weights", "pretrained": "Pre-trained here", "bert-tiny": "Google's BERT tiny"}


def parts_of_speech(record: Record) -> Rows:
    layers = range(len(record["accuracy"]) - 1)
    rows = [["Layer", "Embeddings", *map(str, layers)]]
    for name in ("accuracy", "control"):
        rows.append([name.capitalize(), *(f"{100 * share:.1f}" for share in record[name])])
    return rows


def dependencies(record: Record) -> Rows:
    rows = [["Relation", "Words", "Best layer, head", "Looks from the", "Accuracy", "Best offset", "Its accuracy"]]
    for name, found in record["relations"].items():
        head = [f"{found['layer']}, {found['head']}", found["looks_from"], f"{100 * found['accuracy']:.1f}"]
        offset = [f"{found['offset']:+}", f"{100 * found['baseline']:.1f}"]
        rows.append([f"`{name}`", f"{found['count']:,}", *head, *offset])
    return rows


def agreement(record: Record) -> Rows:
    effects = np.array(record["effects"])  # [layers, tokens]
    effects[np.abs(effects) < 0.005] = 0  # Otherwise some would show as -0.00.
    rows = [["Patched after layer", *map(str, range(len(effects)))]]
    for role in ("subject", "[MASK]"):
        by_layer = effects[:, record["roles"].index(role)]
        rows.append([role, *(f"{effect:.2f}" for effect in by_layer)])
    return rows


def pretraining(record: Record) -> Rows:
    rows = [["Fine-tuned on rt from", "Rate", "Dev", "Test, each seed", "Mean"]]
    for name, title in STARTS.items():
        run = record["fine_tuning"][name]
        seeds = percent(*(seed["test_accuracy"] for seed in run["seeds"]))
        rows.append([title, f"{run['lr']:g}", percent(run["dev_accuracy"]), seeds, percent(run["test_accuracy"])])
    return rows


def draw(measured: Callable[[str], Record], folder: Path) -> None:
    pictures = {
        "parts-of-speech": ("Parts of speech, by a linear probe", _draw_probes),
        "dependencies": ("The best head for each relation", _draw_heads),
        "agreement": ("Where the subject's number is", _draw_effects),
        "pretraining": ("Test accuracy on rt, a dot for each seed", _draw_seeds),
    }
    for name, (title, fill) in pictures.items():
        figure, [axis] = panels(1, columns=1, size=(7, 3.2))
        fill(axis, measured(name))
        save(figure, title, folder / f"{name}.svg")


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


def _draw_seeds(axis: Axes, record: Record) -> None:
    for place, name in enumerate(STARTS):
        scores = [seed["test_accuracy"] for seed in record["fine_tuning"][name]["seeds"]]
        axis.plot(scores, [place] * len(scores), "o", color=BLUE, alpha=0.6)
    axis.set_yticks(range(len(STARTS)), STARTS.values())
    axis.set(xlabel="accuracy", ylim=(len(STARTS) - 0.5, -0.5))
