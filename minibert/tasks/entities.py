"""Named entities from tags such as B-PER and I-PER, and back. As for CoNLL's scorer, IOB1 and IOB2 both work."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..data.spans import Span
from .metrics import Counts, per_label_table
from .task import Scores

# The marks are Begin and Inside; and in longer schemes Middle, End or Last, and Single or Unit.
TAG = re.compile(r"([BIMELSU])[-_](.+)|([BI])")


class Found(NamedTuple):
    """The entities of one text."""

    true: set[Span]
    predicted: set[Span]


def marks_entities(tags: Sequence[str]) -> bool:
    """Whether most tags have the form. One is not enough, since a set of parts of speech may have a B or an I."""
    marked = [tag for tag in tags if TAG.fullmatch(tag)]
    return 2 * len(marked) >= len(set(tags) - {"O"}) and any(tag[0] in "BI" for tag in marked)


def spans(tags: Iterable[str]) -> list[Span]:
    """The entities, counted in words. One starts at a B, and also at an I that does not go on from one of its label."""
    found: list[Span] = []
    open_label = None
    for place, tag in enumerate(tags):
        parts = TAG.fullmatch(tag)
        if not parts:
            open_label = None
            continue
        mark = parts[1] or parts[3]
        label = parts[2] or "entity"
        if mark in "IMEL" and label == open_label:
            found[-1] = found[-1]._replace(end=place + 1)
        else:
            found.append(Span(place, place + 1, label))
        open_label = label if mark in "BIM" else None
    return found


def inner_tags(tags: Sequence[str]) -> dict[str, str]:
    """For a word's tag, that of its later parts: I-ORG for B-ORG. It is the same tag, if the set has no such I."""
    known = set(tags)
    inner = {}
    for tag in tags:
        wanted = [f"I{tag[1:]}", f"M{tag[1:]}"] if TAG.fullmatch(tag) else []
        inner[tag] = next(filter(known.__contains__, wanted), tag)
    return inner


def is_plain_iob(inner: Mapping[str, str]) -> bool:
    """Whether the parts of a word make one entity even to a reader that takes each for a word."""
    return all(tag[0] in "BI" and later[0] == "I" for tag, later in inner.items() if TAG.fullmatch(tag))


def spans_of_parts(tags: Sequence[str], is_attached: Sequence[bool], inner: Mapping[str, str]) -> list[Span]:
    """The entities of a string, counted in parts. Those that are tagged as the rest of a word are first made one."""
    starts: list[int] = []  # each word's first part
    for place, tag in enumerate(tags):
        goes_on = place > 0 and is_attached[place] and tag == inner.get(tags[starts[-1]])
        if not goes_on:
            starts.append(place)
    edges = [*starts, len(tags)]
    return [Span(edges[start], edges[end], label) for start, end, label in spans(tags[start] for start in starts)]


def in_characters(words: Span, places: np.ndarray) -> Span:  # places: [words, 2]
    return Span(int(places[words.start, 0]), int(places[words.end - 1, 1]), words.label)


def tags_of_span(label: str, parts: int, has_space: bool, known: Collection[str]) -> list[str]:
    """The tags of an entity's parts: B-PER, I-PER and so on, unless the `known` tags follow another scheme."""

    def spelt(marks: str) -> str:
        spellings = [f"{mark}{dash}{label}" for mark in marks for dash in "-_"]
        if label == "entity":
            spellings += marks
        return next((tag for tag in spellings if tag in known), f"{marks[-1]}-{label}")

    single, middle = spelt("SUB"), spelt("MI")
    has_one_tag = single in known and middle not in known  # Each entity of this label has so far been one word.
    if parts <= 1 or (has_one_tag and not has_space):
        return [single] * parts
    return [spelt("B"), *[middle] * (parts - 2), spelt("ELMI")]


def entity_scores(texts: list[Found], weights: np.ndarray) -> Scores:
    """An entity is right only if its label, its start and its end all are."""
    true = [text.true for text in texts]
    predicted = [text.predicted for text in texts]
    hits = [text.true & text.predicted for text in texts]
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
