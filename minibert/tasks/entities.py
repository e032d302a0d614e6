"""Entities from tags such as B-PER and I-PER, read as CoNLL's scorer reads them, so that IOB1 and IOB2 both work."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .metrics import Counts

# Begin and Inside; and in longer schemes, End or Last, and Single or Unit.
TAG = re.compile(r"([BIELSU])[-_](.+)|([BI])")


class Span(NamedTuple):
    label: str
    start: int  # in words
    end: int  # one past the last


def marks_entities(tags: Sequence[str]) -> bool:
    """Most must have the form, since a set of parts of speech may have a B or an I among its tags."""
    marked = [tag for tag in tags if TAG.fullmatch(tag)]
    return 2 * len(marked) >= len(set(tags) - {"O"}) and any(tag[0] in "BI" for tag in marked)


def spans(tags: Iterable[str]) -> list[Span]:
    """An entity starts at a B, and also at an I that does not go on from one of its own label."""
    found: list[Span] = []
    open_label = None
    for place, tag in enumerate(tags):
        if not (parts := TAG.fullmatch(tag)):
            open_label = None
            continue
        mark, label = parts[1] or parts[3], parts[2] or "entity"
        if mark in "IEL" and label == open_label:
            found[-1] = found[-1]._replace(end=place + 1)
        else:
            found.append(Span(label, place, place + 1))
        open_label = label if mark in "BI" else None
    return found


def entity_scores(truth: list[list[str]], chosen: list[list[str]], weights: np.ndarray) -> dict[str, Any]:
    """An entity is right only if its label, its first word and its last word all are."""
    hits: Counter = Counter()
    actual, predicted, support = hits.copy(), hits.copy(), hits.copy()
    for true_tags, our_tags, weight in zip(truth, chosen, weights.tolist(), strict=True):
        true, ours = set(spans(true_tags)), set(spans(our_tags))
        for counts, entities in ((hits, true & ours), (actual, true), (predicted, ours)):
            for entity in entities:
                counts[entity.label] += weight
        support.update(entity.label for entity in true)
    labels = sorted(actual | predicted)
    table = np.array([[counts[label] for label in labels] for counts in (hits, actual, predicted)])  # [3, labels]
    each, overall = Counts(*table).scores(), Counts(*table.sum(axis=1)).scores()
    per_entity = {
        label: {**{key: float(each[key][place]) for key in each}, "support": support[label]}
        for place, label in enumerate(labels)
    }
    return {f"entity_{key}": float(overall[key]) for key in overall} | {"per_entity": per_entity}
