"""Texts with character spans, as annotation tools export them: doccano, and Label Studio as JSON or JSON-MIN."""

from collections.abc import Iterator

from ...errors import MinibertError
from ..rows import Json
from ..spans import Span, as_span, checked_spans, cuts_word

Record = dict[str, Json]
ANNOTATION_KEY = "annotation_id"  # Label Studio leaves it empty for a text that nobody has annotated.


def flat_records(record: Record) -> Iterator[Record]:
    """A task of Label Studio's JSON as its JSON-MIN has it, with a record for each annotation. Any other stays."""
    data = record.get("data")
    annotations = record.get("annotations", record.get("completions", []))
    if not isinstance(data, dict) or not isinstance(annotations, list) or "text" in record:
        yield record
        return
    fields = {"id": record.get("id"), **data}
    done = [each for each in _objects(annotations) if not each.get("was_cancelled")]
    if not done:
        yield fields | {ANNOTATION_KEY: None}
    for annotation in [each for each in done if each.get("ground_truth")] or done:
        by_control: dict[str, list[Json]] = {}
        for result in _objects(annotation.get("result")):
            if _is_span(result.get("value")):  # The others are relations, and choices for the whole text.
                by_control.setdefault(str(result.get("from_name", "label")), []).append(result["value"])
        yield {**fields, **by_control, ANNOTATION_KEY: annotation.get("id") or True}


def span_keys(record: Record) -> list[str]:
    """The keys that hold spans. In Label Studio their names are the user's choice."""
    return [key for key, value in record.items() if isinstance(value, list) and any(map(_is_span, value))]


def read_spans(text: str, items: list[Json]) -> list[Span]:
    """The spans, in Python's characters.

    These tools run in a browser, and some versions count as it does, in UTF-16, where an emoji is two characters.
    The offsets are taken so only if they then fit the text, and otherwise do not.
    """
    spans = list(map(as_span, items))
    excerpts = [item.get("text") if isinstance(item, dict) else None for item in items]
    if not _all_fit(text, spans, excerpts):
        converted = _from_utf16(text, spans)
        if _all_fit(text, converted, excerpts):
            spans = converted
    checked = checked_spans(text, spans)
    for (start, end, _), excerpt in zip(spans, excerpts, strict=True):
        if not _is_excerpt(text[start:end], excerpt):
            cause = f"the span from {start} to {end} is {text[start:end]!r:.40}, but should be {excerpt!r:.40}"
            raise MinibertError(f"{cause}: mend its offsets")
    return checked


def _objects(value: Json) -> list[dict]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _is_span(item: Json) -> bool:
    """By its shape alone, so that a faulty one is reported as a span."""
    if isinstance(item, dict):
        return bool(item.keys() & {"start", "start_offset"} and item.keys() & {"label", "labels"})
    return isinstance(item, list) and len(item) == 3 and isinstance(item[0], int) and isinstance(item[2], str)


def _all_fit(text: str, spans: list[Span], excerpts: list[Json]) -> bool:
    """Whether each is the excerpt that is saved with it; or if there is none, a run of whole words."""
    for span, excerpt in zip(spans, excerpts, strict=True):
        marked = text[span.start : span.end]
        if span.end > len(text) or not _is_excerpt(marked, excerpt):
            return False
        if excerpt is None and (marked != marked.strip() or cuts_word(text, span)):
            return False
    return True


def _is_excerpt(marked: str, excerpt: Json) -> bool:
    """Label Studio saves a line break in an excerpt as a backslash and an n."""
    if not isinstance(excerpt, str):
        return True
    return marked.replace("\\n", "\n").split() == excerpt.replace("\\n", "\n").split()


def _from_utf16(text: str, spans: list[Span]) -> list[Span]:
    places = []  # for each of UTF-16's units, its character
    for place, character in enumerate(text):
        places += [place, place] if ord(character) > 0xFFFF else [place]
    places.append(len(text))
    if not all(0 <= span.start <= span.end < len(places) for span in spans):
        return spans
    return [Span(places[start], places[end], label) for start, end, label in spans]
