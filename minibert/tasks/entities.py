"""Named entities from tags such as B-PER and I-PER, read as CoNLL's scorer reads them: IOB1 and IOB2 both work."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .metrics import Counts, per_label_table
from .task import Scores

# The marks are Begin and Inside; and in longer schemes, End or Last, and Single or Unit.
TAG = re.compile(r"([BIELSU])[-_](.+)|([BI])")


class Span(NamedTuple):
    label: str
    start: int  # in words
    end: int  # one past the last


def marks_entities(tags: Sequence[str]) -> bool:
    """Whether most tags have the form. One is not enough, since a set of parts of speech may have a B or an I."""
    marked = [tag for tag in tags if TAG.fullmatch(tag)]
    return 2 * len(marked) >= len(set(tags) - {"O"}) and any(tag[0] in "BI" for tag in marked)


def spans(tags: Iterable[str]) -> list[Span]:
    """An entity starts at a B, and also at an I that does not go on from one of its own label."""
    found: list[Span] = []
    open_label = None
    for place, tag in enumerate(tags):
        parts = TAG.fullmatch(tag)
        if not parts:
            open_label = None
            continue
        mark = parts[1] or parts[3]
        label = parts[2] or "entity"
        if mark in "IEL" and label == open_label:
            found[-1] = found[-1]._replace(end=place + 1)
        else:
            found.append(Span(label, place, place + 1))
        open_label = label if mark in "BI" else None
    return found


def entity_scores(truth: list[list[str]], chosen: list[list[str]], weights: np.ndarray) -> Scores:
    """An entity is right only if its label, its first word and its last word all are."""
    true = [set(spans(tags)) for tags in truth]
    predicted = [set(spans(tags)) for tags in chosen]
    hits = [ours & theirs for ours, theirs in zip(predicted, true, strict=True)]
    labels = sorted({entity.label for text in true + predicted for entity in text})

    def totals(texts: list[set[Span]]) -> np.ndarray:  # [labels]
        total = dict.fromkeys(labels, 0.0)
        for entities, weight in zip(texts, weights.tolist(), strict=True):
            for entity in entities:
                total[entity.label] += weight
        return np.array(list(total.values()))

    counts = Counts(totals(hits), totals(true), totals(predicted))
    support = Counter(entity.label for text in true for entity in text)
    scores: Scores = {f"entity_{name}": float(score) for name, score in counts.pooled().scores().items()}
    scores["per_entity"] = per_label_table(labels, counts, [support[label] for label in labels])
    return scores
