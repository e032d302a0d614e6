"""The findings' records as tables and pictures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .charts import OURS, OURS_TOO, THEIRS, panels, save
from .tables import percent

Record = dict[str, Any]
STARTS = {"random": "Random weights", "pretrained": "Pre-trained here", "bert-tiny": "Google's BERT tiny"}


def parts_of_speech(record: Record) -> list[list[str]]:
    layers = ["Embeddings", *map(str, range(len(record["accuracy"]) - 1))]
    scores = [
        [name.capitalize(), *(f"{100 * share:.1f}" for share in record[name])] for name in ("accuracy", "control")
    ]
    return [["Layer", *layers], *scores]


def dependencies(record: Record) -> list[list[str]]:
    rows = [["Relation", "Words", "Best layer, head", "Looks from the", "Accuracy", "Best offset", "Its accuracy"]]
    for name, each in record["relations"].items():
        head = [f"{each['layer']}, {each['head']}", each["looks_from"], f"{100 * each['accuracy']:.1f}"]
        rows.append([f"`{name}`", f"{each['count']:,}", *head, f"{each['offset']:+}", f"{100 * each['baseline']:.1f}"])
    return rows


def agreement(record: Record) -> list[list[str]]:
    effects, roles = np.array(record["effects"]), record["roles"]
    rows = [
        [role, *(f"{abs(x) if abs(x) < 0.005 else x:.2f}" for x in effects[:, roles.index(role)])]
        for role in ("subject", "[MASK]")
    ]
    return [["Patched after layer", *map(str, range(len(effects)))], *rows]


def pretraining(record: Record) -> list[list[str]]:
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


def _draw_probes(axis: Any, record: Record) -> None:
    layers = range(len(record["accuracy"]))
    axis.plot(layers, record["accuracy"], "o-", color=OURS, label="probe")
    axis.plot(layers, record["control"], "s-", color=OURS_TOO, label="control: a random tag for each word")
    axis.set_xticks(layers, ["emb.", *map(str, layers[:-1])])
    axis.set(xlabel="layer", ylabel="test accuracy", ylim=(0, 1))
    axis.legend(frameon=False, loc="lower left")


def _draw_heads(axis: Any, record: Record) -> None:
    relations, places = record["relations"], np.arange(len(record["relations"]))
    for shift, key, label, color in ((-0.2, "accuracy", "best head", OURS), (0.2, "baseline", "best offset", THEIRS)):
        axis.bar(places + shift, [each[key] for each in relations.values()], 0.4, color=color, label=label)
    axis.set_xticks(places, relations, rotation=30)
    axis.set(ylabel="test accuracy", ylim=(0, 1))
    axis.figure.legend(frameon=False, loc="outside lower center", ncols=2)


def _draw_effects(axis: Any, record: Record) -> None:
    cells = axis.pcolormesh(record["effects"], cmap="Blues", vmin=0, vmax=1)
    axis.set_xticks(np.arange(len(record["roles"])) + 0.5, record["roles"], rotation=30)
    axis.set_yticks(np.arange(len(record["effects"])) + 0.5, map(str, range(len(record["effects"]))))
    axis.set(ylabel="layer")
    axis.figure.colorbar(cells, label="mean effect", boundaries=np.linspace(0, 1, 11))


def _draw_seeds(axis: Any, record: Record) -> None:
    for place, name in enumerate(STARTS):
        scores = [seed["test_accuracy"] for seed in record["fine_tuning"][name]["seeds"]]
        axis.plot(scores, [place] * len(scores), "o", color=OURS, alpha=0.6)
    axis.set_yticks(range(len(STARTS)), STARTS.values())
    axis.set(xlabel="accuracy", ylim=(len(STARTS) - 0.5, -0.5))
