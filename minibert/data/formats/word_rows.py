"""A table with a word in each row. A column says which sentence it is in, or an empty row follows each sentence."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ...errors import MinibertError
from ..columns import WORD_NAMES, name_key
from ..files import peek
from ..labels import is_blank
from ..rows import Row, Source
from .conll import are_entity_tags

SAMPLE_SIZE = 1000  # rows, from which the layout is told
MAX_ID_WORDS = 2  # as in "Sentence: 12". A longer cell is the sentence itself, and the word is something about it.


def has_sentence_ids(rows: Sequence[Row]) -> bool:
    """Whether the rows are single words, with an id that stands on all the rows of a sentence or on its first alone."""
    ids = [_id(row) for row in rows]
    goes_on = sum(later in (earlier, "") for earlier, later in itertools.pairwise(ids))
    are_short = all(len(each.split()) <= MAX_ID_WORDS for each in ids)
    return 3 * goes_on >= len(rows) > 0 and bool(ids[0]) and are_short and _are_words(rows)


def are_tagged_words(rows: Sequence[Row]) -> bool:
    """Ids alone do not tell. A classifier's texts may share them too, and in Chinese they have no spaces."""
    if not rows or not rows[0].columns:
        return False
    if are_entity_tags([str(row.label) for row in rows if not is_blank(row.label)]):
        return _are_words(rows)
    return name_key(rows[0].columns["text"][0]) in WORD_NAMES["text"][0] and has_sentence_ids(rows)


def read_sentences(source: Source, rows: Iterator[Row]) -> Iterator[Row]:
    """The table's `rows` joined into sentences."""
    top, rows = peek(rows, SAMPLE_SIZE)
    if not _are_words(top):
        raise MinibertError(f"{source.name} has whole texts, but a table for a tagger has one word in each row")
    has_ids = any(map(_id, top)) and len(set(map(_id, top))) < len(top)
    has_gaps = any(later.line > earlier.line + 1 or _is_empty(later) for earlier, later in itertools.pairwise(top))
    if top and not (has_ids or has_gaps):
        remedy = "number them in a column called sentence, or leave an empty row after each"
        raise MinibertError(f"{source.name} does not show where its sentences end: {remedy}")
    for sentence in _by_id(rows) if has_ids else _by_gap(rows):
        first = sentence[0]
        words, tags = [str(row.text) for row in sentence], [_tag(row) for row in sentence]
        yield Row(first.line, words, tags, first.id if has_ids else None, first.columns, first.unit)


def _by_id(rows: Iterable[Row]) -> Iterator[list[Row]]:
    sentence: list[Row] = []
    for row in itertools.filterfalse(_is_empty, rows):
        if sentence and _id(row) not in ("", _id(sentence[0])):
            yield sentence
            sentence = []
        sentence.append(row)
    if sentence:
        yield sentence


def _by_gap(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """A table's reader passes over empty rows, so they show as a gap in the numbers of the lines."""
    numbered = enumerate(itertools.filterfalse(_is_empty, rows))
    for _, sentence in itertools.groupby(numbered, key=lambda item: item[1].line - item[0]):
        yield [row for _, row in sentence]


def _id(row: Row) -> str:
    return "" if is_blank(row.id) else str(row.id).strip()


def _tag(row: Row) -> object:
    if is_blank(row.label):
        return None
    return row.label.strip() if isinstance(row.label, str) else row.label


def _is_empty(row: Row) -> bool:
    return is_blank(row.text) and is_blank(row.label) and is_blank(row.id)


def _are_words(rows: Sequence[Row]) -> bool:
    """A few words may have a space in them."""
    return 10 * sum(len(str(row.text).split()) > 1 for row in rows) <= len(rows)
