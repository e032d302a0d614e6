"""A tagger's targets on their way to the loss: from a tag for each word, or from spans, to a tag for each part."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..data.spans import MarkedText, Span, count_words
from ..text.inputs import Inputs
from ..text.word_inputs import Parts, WordInputs
from .entities import tags_of_span
from .tokenized import Targets, Truth

NO_TAG = -1  # A word that the data give no tag counts neither in the loss nor in a score.


class TagTargets(Targets):
    """Once they are aligned, its rows have a tag for each part.

    Until then they have one for each word of a list, or just those that a string's spans need.
    """

    inner: list[int]  # for each tag, that of a word's later parts
    spans: list[list[Span] | None]  # for each row that is a marked string

    def aligned(self, inputs: Inputs) -> "TagTargets":
        assert isinstance(inputs, WordInputs)
        numbers = {name: number for number, name in enumerate(self.names)}
        rows = []
        for tags, spans, parts in zip(self.rows, self.spans, inputs.parts, strict=True):
            if parts.places is None:
                rows.append(tuple(_spread_over_parts(tags, parts.starts_word, self.inner)))
            else:
                rows.append(tuple(_tags_from_spans(spans, parts.places, parts.is_attached, numbers)))
        is_given = [any(tag != NO_TAG for tag in row) for row in rows]
        targets = TagTargets(rows, is_given, self.names, self.unseen)
        targets.spans = self.spans
        return targets


class TrueText(NamedTuple):
    """All that the scores need of one text."""

    tags: tuple[int, ...]  # [parts]
    parts: Parts
    spans: list[Span] | None  # as they were given, if the text is a string


def true_texts(truth: Truth) -> list[TrueText]:
    split = truth.split
    assert split and isinstance(split.inputs, WordInputs) and isinstance(split.targets, TagTargets)
    rows = split.indices.tolist()
    return [TrueText(split.targets.rows[row], split.inputs.parts[row], split.targets.spans[row]) for row in rows]


def scored_parts(truth: Truth) -> np.ndarray:  # [parts] of bool
    """A word that has a tag is scored at its first part."""
    starts_word = np.concatenate([text.parts.starts_word for text in true_texts(truth)])
    return starts_word & (np.concatenate(truth.rows) != NO_TAG)


def tags_needed(marked: MarkedText, known: Collection[str]) -> list[str]:
    """The tags that a string's words will have. They are wanted before there is a tokenizer to find those words."""
    if marked.spans is None:
        return []
    needed = ["O"]
    for start, end, label in marked.spans:
        entity = marked.text[start:end]
        needed += tags_of_span(label, count_words(entity), len(entity.split()) > 1, known)
    return needed


def _spread_over_parts(tags: Sequence[int], starts_word: np.ndarray, inner: list[int]) -> list[int]:
    """B-ORG for "Coca-Cola" becomes B-ORG, I-ORG and I-ORG."""
    words = (starts_word.cumsum() - 1).tolist()  # [parts]
    spread = []
    for word, is_first in zip(words, starts_word.tolist(), strict=True):
        tag = tags[word]
        spread.append(tag if is_first or tag == NO_TAG else inner[tag])
    return spread


def _tags_from_spans(
    spans: list[Span] | None, places: np.ndarray, is_attached: np.ndarray, numbers: Mapping[str, int]
) -> list[int]:
    """A span takes every word that it touches. Of two that want the same word, the longer has it."""
    if spans is None:
        return [NO_TAG] * len(places)
    tags = np.full(len(places), numbers["O"])
    for start, end, label in sorted(spans, key=lambda span: span.start - span.end):
        first = np.searchsorted(places[:, 1], start, side="right")
        words = slice(first, np.searchsorted(places[:, 0], end))
        count = len(tags[words])
        if count and (tags[words] == numbers["O"]).all():
            wanted = tags_of_span(label, count, not is_attached[words][1:].all(), numbers)
            # A tokenizer may find other words than `tags_needed` did, and so want a tag that there is not.
            tags[words] = [numbers.get(tag, NO_TAG) for tag in wanted]
    return tags.tolist()
