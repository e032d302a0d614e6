"""Entities that are marked by their characters: a span is (start, end, label), and its text is `text[start:end]`."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tokenizers

from ..errors import MinibertError, some, warn
from .labels import is_blank

SPAN_KEYS = (("start", "start_offset"), ("end", "end_offset"), ("label", "labels"))
NORMALIZER = tokenizers.normalizers.BertNormalizer(lowercase=False)
PRE_TOKENIZER = tokenizers.pre_tokenizers.BertPreTokenizer()


class Span(NamedTuple):
    start: int
    end: int  # one past the last
    label: str


class MarkedText(NamedTuple):
    """A string's target. Its spans are in order, and are None if nobody has marked it."""

    text: str
    spans: list[Span] | None


def is_span(item: object) -> bool:
    """Whether it is meant as a span, and not as a tag."""
    return isinstance(item, Iterable) and not isinstance(item, str | bytes)


def as_span(item: Any) -> Span:
    """From a triple, a dict, or an entity that a tagger found. Nothing is checked against the text."""
    if hasattr(item, "_asdict"):
        item = item._asdict()
    values: list[Any]
    if isinstance(item, Mapping):
        values = [next((item[key] for key in keys if key in item), None) for keys in SPAN_KEYS]
    else:
        values = list(item) if is_span(item) else []
    if len(values) != 3 or not all(isinstance(place, numbers.Integral) for place in values[:2]):
        raise MinibertError(f"{item!r:.60} is no span: give (start, end, label), with offsets in characters")
    start, end, label = values
    if isinstance(label, list) and len(label) == 1:
        [label] = label
    if is_blank(label) or not isinstance(label, str | numbers.Integral):
        raise MinibertError(f"the span from {start} to {end} has the label {label!r:.60}: give it one name")
    return Span(int(start), int(end), str(label).strip())


def checked_spans(text: str, spans: Iterable[Span]) -> list[Span]:
    """The distinct spans in order, without the spaces that a mouse takes in at their ends."""
    checked = set()
    for start, end, label in spans:
        if start < 0 or end > len(text):
            cause = f"the span from {start} to {end} lies outside the text, which has {len(text):,} characters"
            raise MinibertError(f"{cause}: mend its offsets")
        marked = text[start:end]
        if not marked.strip():
            raise MinibertError(f"the span from {start} to {end} holds no text: mend its offsets, or remove it")
        checked.add(Span(end - len(marked.lstrip()), start + len(marked.rstrip()), label))
    return sorted(checked)


def count_words(text: str) -> int:
    """As BERT splits a text, since spans are checked before any model is chosen."""
    valid = text.encode(errors="ignore").decode()  # The library refuses half an emoji.
    return len(PRE_TOKENIZER.pre_tokenize_str(NORMALIZER.normalize_str(valid)))


def is_inside_word(text: str, place: int) -> bool:
    """Whether the character at this place goes on with the word of the one before it."""
    before, after = text[max(0, place - 1) : place], text[place : place + 1]
    return count_words(before) + count_words(after) > count_words(before + after)


def cuts_word(text: str, span: Span) -> bool:
    return is_inside_word(text, span.start) or is_inside_word(text, span.end)


@dataclass
class Unreachable:
    """Notes the spans that no tags of words can express, for one warning of each kind."""

    in_words: dict[int, str] = field(default_factory=dict)  # by a row's number, the text of such a span
    overlapping: dict[int, str] = field(default_factory=dict)

    def note(self, number: int, text: str, spans: Sequence[Span]) -> None:
        last_end = 0
        for span in spans:
            if cuts_word(text, span):
                self.in_words[number] = text[span.start : span.end]
            if span.start < last_end:
                self.overlapping[number] = text[span.start : span.end]
            last_end = max(last_end, span.end)

    def warn(self, unit: str) -> None:
        """`unit` is what the numbers count, such as "news.jsonl, line"."""
        problems = [
            (self.in_words, "starts or ends inside a word", "it is learned as whole words, and scored as missed"),
            (self.overlapping, "overlaps another", "the longer is learned, and both are scored"),
        ]
        for found, cause, effect in problems:
            if found:
                example = next(iter(found.values()))
                warn(f"{unit} {some(found)}: a span {cause}, as {example!r:.40} does: {effect}")
