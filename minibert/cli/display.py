"""Results as text for a person."""

import os
import sys
from collections.abc import Sequence
from typing import Any

from ..errors import printable

MAX_CONFUSION_LABELS = 20  # a wider matrix fits no terminal; --json has it
SCORES = {
    "words": "words",
    "entity_f1": "entity F1",
    "entity_precision": "entity precision",
    "entity_recall": "entity recall",
    "r2": "R²",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "accuracy": "accuracy",
    "majority_baseline": "majority baseline",
    "macro_f1": "macro F1",
    "macro_precision": "macro precision",
    "macro_recall": "macro recall",
    "micro_f1": "micro F1",
    "pair_accuracy": "accuracy per (text, label) pair",
    "pair_macro_f1": "macro F1 per pair",
    "pair_macro_precision": "macro precision per pair",
}
Result = dict[str, Any]


def number(value: float) -> str:
    """A regressor's numbers may have any scale."""
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e15 else f"{value:.4g}"


def table(rows: Sequence[Sequence[object]]) -> str:
    """The first column is set left, and the others right."""
    cells = [[number(cell) if isinstance(cell, float) else printable(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells)


def evaluation(scores: Result) -> str:
    overall = ([title, scores[key]] for key, title in SCORES.items() if scores.get(key) is not None)
    parts, names = [table([["rows", scores["rows"]], *overall])], list(scores.get("per_label", ()))
    for key, title in (("per_entity", "entity"), ("per_label", "label")):
        if key in scores:
            counted = "entities" if key == "per_entity" else "words" if "words" in scores else "rows"
            rows = ([name, *each.values()] for name, each in scores[key].items())
            parts.append(table([[title, "precision", "recall", "F1", counted], *rows]))
    if "confusion" in scores and len(names) <= MAX_CONFUSION_LABELS:
        counts = [[name, *row] for name, row in zip(names, scores["confusion"], strict=True)]
        parts.append(table([["confusion: true \\ predicted", *(name[:14] for name in names)], *counts]))
    return "\n\n".join(parts)


def training(result: Result) -> str:
    lines = []
    if result["test"]:
        lines += ["On the test rows:", evaluation(result["test"]), ""]
    if dev := result["dev"]:
        usual = ("entity_f1", "r2", "accuracy" if "majority_baseline" in dev else "micro_f1")
        key = next(key for key in usual if key in dev)
        lines.append(f"dev {SCORES[key]} {dev[key]:.4f}, on {dev['rows']:,} rows")
        if baseline := result.get("baseline"):
            sample = f", trained on a sample of {baseline['train_rows']:,} rows," * baseline["is_sample"]
            lines[-1] += f"; TF-IDF with a linear model{sample} scores {baseline[key]:.4f}"
    return "\n".join([*lines, f"the model is in {result['out']}"])


def export(result: Result) -> str:
    checked = f"ONNX Runtime's answers are within {result['difference']:.1e} of the model's"
    return f"{result['precision']}, {result['bytes'] / 1e6:.1f} MB: {checked}\nthe export is in {result['out']}"


def post_training(result: Result) -> str:
    losses = f"held-out MLM loss {result['mlm_loss_before']:.4f} before, and {result['mlm_loss_after']:.4f} after"
    return f"{losses}\nthe model is in {result['out']}"


def prediction(result: Result) -> str:
    """One line, with tabs between its id or row, its answer, and the text."""
    text = result["text"] if isinstance(result["text"], str) else " | ".join(result["text"])
    shown = text[:99] + "…" * (len(text) > 99)
    if "entities" in result:
        cells = [f"{each['text']} ({each['label']}, {each['score']:.3f})" for each in result["entities"]] or ["none"]
    elif "tags" in result:
        cells = [" ".join(f"{word}/{tag}" for word, tag in zip(result["words"], result["tags"], strict=True))]
    elif result.get("answered") is False:
        cells = ["(unanswered)", "", shown]
    elif "value" in result:
        cells = [number(result["value"]), shown]
    else:
        labels = result["labels"] if "labels" in result else [result["label"]]
        scores = ", ".join(f"{result['scores'][str(label)]:.3f}" for label in labels)
        cells = [", ".join(map(str, labels)), scores, shown]
    return "\t".join(map(printable, [result.get("id", result["row"]), *cells]))


def tokenization(text: str, normalized: str, words: list[tuple[str, list[str]]], result: Result) -> str:
    lines = [
        f"text        {printable(text)}",
        f"normalised  {normalized}",
        "words       " + " ".join(w for w, _ in words),
    ]
    for word, pieces in words:
        if pieces == ["[UNK]"]:
            lines.append(f"  {word}: no run of pieces spells it, so it is [UNK]")
        for piece in pieces if len(pieces) > 1 else ():
            rest = word[len(piece.removeprefix("##")) :]
            lines.append(f"  the longest piece that begins {word!r} is {piece}")
            word = rest
    return "\n".join([*lines, "", table([["token", "id"], *zip(result["tokens"], result["ids"], strict=True)])])


def guesses(result: Result) -> str:
    return "\n\n".join(
        table([[f"mask {place}", "probability"], *(list(guess.values()) for guess in mask)])
        for place, mask in enumerate(result["masks"], 1)
    )


def explanation(result: Result) -> str:
    label, words = result["label"], result["words"]
    lines = [
        f"{printable(label)}: score {result['scores'][str(label)]:.3f}, logit {result['logit']:.2f} "
        f"({result['baseline_logit']:.2f} with every word masked)"
    ]
    if (sys.stdout.isatty() or os.environ.get("FORCE_COLOR")) and not os.environ.get("NO_COLOR"):
        largest = max((abs(word["attribution"]) for word in words), default=0) or 1
        lines += ["", " ".join(_coloured(word["text"], word["attribution"] / largest) for word in words)]
    strongest = sorted(words, key=lambda word: -abs(word["attribution"]))[:12]
    rows = [[word["text"], f"{word['attribution']:+.3f}"] for word in strongest]
    title = "word" if len(rows) == len(words) else f"strongest {len(rows)} of {len(words):,} words"
    return "\n".join([*lines, "", table([[title, "attribution"], *rows])])


def importance(result: Result) -> str:
    layers = result["importance"]
    return table([["layer \\ head", *range(len(layers[0]))], *([layer, *row] for layer, row in enumerate(layers))])


def probe(result: Result) -> str:
    layers = ["embeddings", *range(len(result["accuracy"]) - 1)]
    rows = [["layer", "accuracy", "control"], *zip(layers, result["accuracy"], result["control"], strict=True)]
    sample = "a sample of " * result["is_sample"]
    sizes = f"trained on {sample}{result['trained']:,} {result['unit']}s, and scored on {result['held_out']:,} others"
    return f"{table(rows)}\n\n{sizes}; the commonest label scores {result['majority_baseline']:.4f}"


def _coloured(word: str, strength: float) -> str:
    """Black on blue for the label, and on orange against it."""
    full = (96, 165, 250) if strength > 0 else (251, 146, 60)
    red, green, blue = (round(255 + abs(strength) * (channel - 255)) for channel in full)
    return f"\x1b[30;48;2;{red};{green};{blue}m{printable(word)}\x1b[0m"
