"""A command's result, as JSON or as text for a person."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import is_speaking, printable
from ..evaluation.report.numbers import TITLES as REGRESSION_TITLES
from ..tasks.intervals import MIN_CASES, Interval, independent_cases, per_label_intervals
from ..text.by_hand import Tokenization
from .streams import until_unread

MAX_CONFUSION_LABELS = 20  # A wider matrix fits no terminal, but --json has it.
MAX_HEADING_CHARACTERS = 14
MAX_EXPLAINED_WORDS = 12
BLUE = (96, 165, 250)
ORANGE = (251, 146, 60)
# In the order in which they are shown. Any other score follows them, under its own name.
SCORE_TITLES = {
    "rows": "rows",
    "words": "words",
    "entity_f1": "entity F1",
    "entity_precision": "entity precision",
    "entity_recall": "entity recall",
    "string_entity_f1": "entity F1, read as strings",
    "exact_match": "exact match",
    "f1": "F1",
    **REGRESSION_TITLES,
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
ONLY_IN_JSON = ("without_label",)

Result = dict[str, Any]  # what --json prints


def show(args: Namespace, result: Result, as_text: Callable[[Result], str]) -> None:
    if is_speaking():
        with until_unread():
            print(json.dumps(result) if args.json else as_text(result))


def number(value: float) -> str:
    """Four decimals, unless the number is too small or too large for them. A regressor's may have any scale."""
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e15 else f"{value:.4g}"


def table(rows: Sequence[Sequence[object]]) -> str:
    """The first column is set left, and the others right."""
    cells = [[number(cell) if isinstance(cell, float) else printable(cell) for cell in row] for row in rows]
    first_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = []
    for first, *others in cells:
        padded = [cell.rjust(width) for cell, width in zip(others, widths, strict=True)]
        lines.append("  ".join([first.ljust(first_width), *padded]).rstrip())
    return "\n".join(lines)


def evaluation(scores: Result) -> str:
    untitled = [name for name in scores if name not in (*SCORE_TITLES, *ONLY_IN_JSON)]
    numbers = [name for name in (*SCORE_TITLES, *untitled) if isinstance(scores.get(name), int | float)]
    if independent_cases(scores) < MIN_CASES:
        tables = [_too_few(scores["rows"])]
    else:
        intervals = {name: f"(95% interval {_span(each)})" for name, each in scores["intervals"].items()}
        tables = [table([[_title(name), scores[name], intervals.get(name, "")] for name in numbers])]
        if "per_entity" in scores:
            tables.append(_per_label("entity", "entities", scores, "per_entity"))
        if "per_label" in scores:
            tables.append(_per_label("label", "words" if "words" in scores else "rows", scores, "per_label"))
    if "confusion" in scores and len(scores["confusion"]) <= MAX_CONFUSION_LABELS:
        labels = list(scores["per_label"])
        header = ["confusion: true \\ predicted", *(label[:MAX_HEADING_CHARACTERS] for label in labels)]
        rows = [[label, *counts] for label, counts in zip(labels, scores["confusion"], strict=True)]
        tables.append(table([header, *rows]))
    return "\n\n".join(tables)


def _title(metric: str) -> str:
    return SCORE_TITLES.get(metric, metric.replace("_", " "))


def _too_few(count: int, unit: str = "row") -> str:
    counted = f"1 {unit} is" if count == 1 else f"{count} {unit}s are"
    return f"{counted} too few for a score, which takes at least {MIN_CASES}"


def _span(interval: Interval) -> str:
    return " to ".join(map(number, interval))


def _short_span(interval: Interval) -> str:
    low, high = interval
    return f"{low:.2f} to {high:.2f}"


def _with_interval(scores: Result, metric: str) -> str:
    interval = scores["intervals"].get(metric)
    return f"{scores[metric]:.4f} (95% interval {_span(interval)})" if interval else f"{scores[metric]:.4f}"


def _per_label(title: str, unit: str, scores: Result, key: str) -> str:
    rows = [[title, "precision", "recall", "F1", unit, "95% intervals: precision", "recall", "F1"]]
    for name, intervals in per_label_intervals(scores, key).items():
        each = scores[key][name]
        shares = [each[metric] for metric in intervals]
        rows.append([name, *shares, each["support"], *map(_short_span, intervals.values())])
    return table(rows)


def training(result: Result, metric: str) -> str:
    lines = []
    baseline = result.get("baseline") or {}
    linear = "TF-IDF with a linear model"
    if baseline.get("is_sample"):
        linear += f", trained on a sample of {baseline['train_rows']:,} rows,"
    if test := result["test"]:
        lines += ["On the test rows:", evaluation(test), ""]
        if baseline and independent_cases(test) >= MIN_CASES:
            lines += [f"On these rows, {linear} has {_title(metric)} {_with_interval(baseline['test'], metric)}", ""]
    if dev := result["dev"]:
        if independent_cases(dev) < MIN_CASES:
            lines.append(f"{_too_few(dev['rows'], 'dev row')}: evaluate the model on other labelled rows")
        else:
            line = f"dev {_title(metric)} {_with_interval(dev, metric)}, on {dev['rows']:,} rows"
            if baseline:
                line += f"; {linear} scores {_with_interval(baseline, metric)}"
            lines.append(line)
    return "\n".join([*lines, f"the model is in {result['out']}"])


def post_training(result: Result) -> str:
    if result["held_out"] < MIN_CASES:
        losses = _too_few(result["held_out"], "held-out sentence")
    else:
        before, after = (_with_interval(result, f"mlm_loss_{when}") for when in ("before", "after"))
        losses = f"held-out MLM loss {before} before, and {after} after"
    return f"{losses}\nthe model is in {result['out']}"


def export(result: Result) -> str:
    texts = f"{result['texts']:,} of your texts" if result["texts"] else "a few trial texts"
    checked = f"on {texts}, the scores are within {result['difference']:.1e} of the model's"
    if result["agreement"] is not None:
        checked += f", and {result['agreement']:.1%} of the answers are the same"
    size = f"{result['precision']}, {result['bytes'] / 1e6:.1f} MB"
    return f"{size}: {checked}\nthe export is in {result['out']}: run its serve.py"


def tokenization(text: str, steps: Tokenization) -> str:
    lines = [f"text        {printable(text)}"]
    if steps.words:
        lines.append(f"normalised  {steps.normalized}")
        lines.append(f"words       {' '.join(word.text for word in steps.words)}")
    for word in steps.words:
        if word.is_unknown:
            lines.append(f"  {word.text}: no run of pieces spells it, so it is {steps.unknown_token}")
        elif len(word.steps) > 1:
            lines += [f"  the longest piece that begins {rest!r} is {piece}" for rest, piece in word.steps]
    tokens = table([["token", "id"], *zip(steps.tokens, steps.ids, strict=True)])
    return "\n".join([*lines, "", tokens])


def guesses(result: Result) -> str:
    tables = []
    for place, mask in enumerate(result["masks"], 1):
        rows = [[guess["token"], guess["probability"]] for guess in mask]
        tables.append(table([[f"mask {place}", "probability"], *rows]))
    return "\n\n".join(tables)


def explanation(result: Result) -> str:
    label, words = result["label"], result["words"]
    parts = [
        f"{printable(label)}: score {result['scores'][str(label)]:.3f}, logit {result['logit']:.2f} "
        f"({result['baseline_logit']:.2f} with every word masked)"
    ]
    if (sys.stdout.isatty() or os.environ.get("FORCE_COLOR")) and not os.environ.get("NO_COLOR"):
        largest = max((abs(word["attribution"]) for word in words), default=0) or 1
        parts.append(" ".join(_coloured(word["text"], word["attribution"] / largest) for word in words))
    strongest = sorted(words, key=lambda word: -abs(word["attribution"]))[:MAX_EXPLAINED_WORDS]
    rows = [[word["text"], f"{word['attribution']:+.3f}"] for word in strongest]
    title = "word" if len(rows) == len(words) else f"strongest {len(rows)} of {len(words):,} words"
    parts.append(table([[title, "attribution"], *rows]))
    return "\n\n".join(parts)


def _coloured(word: str, strength: float) -> str:
    """Black on blue for a word that speaks for the label, and on orange against it. `strength` is from -1 to 1."""
    full = BLUE if strength > 0 else ORANGE
    red, green, blue = (round(255 + abs(strength) * (channel - 255)) for channel in full)
    return f"\x1b[30;48;2;{red};{green};{blue}m{printable(word)}\x1b[0m"


def importance(result: Result) -> str:
    layers = result["importance"]
    header = ["layer \\ head", *range(len(layers[0]))]
    rows = [[layer, *heads] for layer, heads in enumerate(layers)]
    return table([header, *rows])


def probe(result: Result) -> str:
    if result["held_out"] < MIN_CASES:
        return _too_few(result["held_out"], f"held-out {result['unit']}")
    layers = ["embeddings", *range(len(result["accuracy"]) - 1)]
    rows = [["layer", "accuracy", "control"], *zip(layers, result["accuracy"], result["control"], strict=True)]
    scores = result["accuracy"] + result["control"]
    intervals = result["intervals"]["accuracy"] + result["intervals"]["control"]
    margin = max(max(score - low, high - score) for score, (low, high) in zip(scores, intervals, strict=True))
    sample = "a sample of " if result["is_sample"] else ""
    sizes = f"trained on {sample}{result['trained']:,} {result['unit']}s, and scored on {result['held_out']:,} others"
    majority = f"the commonest label scores {_with_interval(result, 'majority_baseline')}"
    return f"{table(rows)}\n\neach 95% interval is within ±{margin:.3f}\n{sizes}; {majority}"
