"""The scores, and how far they might move on another sample of as many rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ...tasks.entities import spans
from ...tasks.metrics import Counts
from ..intervals import wilson_interval as wilson
from .cases import Cases
from .markup import Html, percent, section, span, table

RESAMPLES = 500


def resampled(rows: int, measure: Callable[[np.ndarray], dict[str, float]]) -> dict[str, Sequence[float]]:
    """The middle 95% of each score. `measure` is given how often each row is drawn."""
    rng = np.random.default_rng(0)
    draws = [measure(np.bincount(rng.integers(rows, size=rows), minlength=rows)) for _ in range(RESAMPLES)]
    return {name: np.percentile([draw[name] for draw in draws], [2.5, 97.5]).tolist() for name in draws[0]}


def overall(cases: Cases, scored: dict[str, Any]) -> Html:
    has_entities, rows = scored.get("entity_f1") is not None, cases.rows.tolist()
    count = _counter(zip(rows, map(set, cases.true), map(set, cases.chosen), strict=True), len(cases.names), int)
    count_entities = _entity_counter(cases) if has_entities else None

    def measure(drawn: np.ndarray) -> dict[str, float]:
        counts = count(drawn)
        counted = (counts.actual + counts.predicted > 0) | cases.multi_label
        found = {f"macro_{name}": each[counted].mean() for name, each in counts.scores().items()}
        found["accuracy"] = np.average(cases.is_right, weights=drawn[cases.rows])
        found["micro_f1"] = Counts(*np.sum(counts, axis=1)).scores()["f1"]
        return found | ({"entity_f1": count_entities(drawn).scores()["f1"][0]} if count_entities else {})

    intervals = resampled(len(cases.texts), measure)
    if cases.unit == "text":  # a text's words are not independent, so theirs stays resampled
        intervals["accuracy"] = wilson(cases.is_right.sum(), len(rows))
    keys = ["entity_f1"] * has_entities + ["micro_f1"] * cases.multi_label
    keys += ["accuracy", "macro_f1", "macro_precision", "macro_recall"]
    lines = [[key.replace("_", " ").replace("f1", "F1"), percent(scored[key]), span(*intervals[key])] for key in keys]
    if "majority_baseline" in scored:
        lines.append(["always the commonest label", percent(scored["majority_baseline"]), ""])
    hint = "An interval covers the luck of which rows were drawn, and not that of the training run."
    hint += " Accuracy counts the texts with every label right." * cases.multi_label
    return section("Scores", hint, table(["score", "value", "95% interval"], lines))


def per_label(scored: dict[str, Any]) -> Html:
    """The worst first."""
    tables = []
    for key, title in (("per_entity", "entity"), ("per_label", "label")):
        lines = []
        for name, each in sorted(scored.get(key, {}).items(), key=lambda item: (not item[1]["support"], item[1]["f1"])):
            recall = span(*wilson(round(each["recall"] * each["support"]), each["support"]))
            lines.append(
                [name, f"{each['support']:,}", *(percent(each[k]) for k in ("f1", "precision", "recall")), recall]
            )
        tables += [table([title, "cases", "F1", "precision", "recall", "its 95% interval"], lines)] * bool(lines)
    return section("Each label", "The weakest come first. A label with few cases has a wide interval.", *tables)


def _counter(cases: Iterable[tuple[int, set, set]], labels: int, label_of: Callable) -> Callable[[np.ndarray], Counts]:
    """From each case's row, true items and chosen items: a function from how often each row is drawn to the counts."""
    found: list[list[tuple[int, int]]] = [[], [], []]
    for row, true, chosen in cases:
        for kind, items in zip(found, (true & chosen, true, chosen), strict=True):
            kind += [(row, label_of(item)) for item in items]
    tables = [np.array(kind, dtype=int).reshape(-1, 2).T for kind in found]
    return lambda drawn: Counts(*(np.bincount(owners, drawn[rows], labels) for rows, owners in tables))


def _entity_counter(cases: Cases) -> Callable[[np.ndarray], Counts]:
    sentences = np.split(np.arange(len(cases.rows)), np.flatnonzero(np.diff(cases.rows)) + 1)

    def entities(tags: list[tuple[int, ...]], words: np.ndarray) -> set:
        return set(spans(cases.names[tags[word][0]] for word in words))

    each = ((cases.rows[words[0]], entities(cases.true, words), entities(cases.chosen, words)) for words in sentences)
    return _counter(each, 1, lambda _: 0)
