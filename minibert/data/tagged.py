"""A user's file for a tagger: words with their tags, in columns, a table or JSON; or texts with their spans."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sized
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import MinibertError, silent, some, warn
from .columns import name_key, quoted
from .files import FlagError, placed, suffix_of
from .formats import annotations, conll, word_rows
from .formats.annotations import ANNOTATION_KEY, Record
from .formats.json_files import Values, file_values, line_values
from .formats.parquet import read_list_records
from .rows import Json, Row, Source, Words
from .spans import Span, Unreachable, is_span
from .tables import read_rows

TABLE_FORMATS = ("csv", "parquet", "xlsx")
SAMPLE_SIZE = 1000  # records. Many texts may pass before the first that has an entity.
USUAL_KEYS = {
    "text": ("tokens", "words", "text", "sentence", "content", "data"),
    "label": ("tags", "labels", "ner tags", "ner", "upos", "pos tags", "pos", "label"),
}
SPAN_KEYS = ("label", "labels", "entities", "spans", "annotations")


def is_json(source: Source) -> bool:
    return source.format_or_suffix in ("json", "jsonl", "ndjson")


def is_tagged(source: Source, known_tags: Collection[str] = ()) -> bool:
    """Whether a file is for a tagger, by its name or by its first lines. `known_tags` are a trained tagger's."""
    if source.format_or_suffix in conll.SUFFIXES:
        return True
    if not Path(source.path).is_file():
        return False
    if is_json(source) or _has_lists(source):
        return _has_tagged_record(source)
    if word_rows.are_tagged_words(_first_word_rows(source)):
        return True
    if _is_table(source) or source.format or source.columns.text:
        return False
    return conll.is_conll(source, known_tags)


def read_tagged(source: Source) -> Iterator[Row]:
    """Each sentence's words and their tags, with None where the file gives no tag; or each text and its spans."""
    if Path(source.path).is_dir():
        raise MinibertError(f"{source.name} is a folder, but a tagger learns from one file: name that file")
    if is_json(source) or _has_lists(source):
        return _read_records(source)
    if _is_table(source) or word_rows.has_sentence_ids(_first_word_rows(source)):
        return word_rows.read_sentences(source, _word_rows(source, source.columns.labelled))
    return conll.read_conll(source)


# Tables with a word in each row.


def _is_table(source: Source) -> bool:
    has_table_name = source.format_or_suffix in TABLE_FORMATS or suffix_of(source.path) in TABLE_FORMATS
    return bool(source.separator or source.columns.names) or (has_table_name and source.format != "conll")


def _word_rows(source: Source, labelled: bool) -> Iterator[Row]:
    columns = replace(source.columns, of_words=True, labelled=labelled)
    return read_rows(replace(source, columns=columns, keeps_cells=False))


def _first_word_rows(source: Source) -> list[Row]:
    """With their tags, if they have any. There are none if the file is no such table, or cannot be read twice."""
    if Path(source.path).is_file():
        for labelled in (True, False):
            with silent(), suppress(MinibertError):
                return _before_any_fault(_word_rows(source, labelled))
    return []


def _before_any_fault(rows: Iterator[Row]) -> list[Row]:
    """The first row must be sound. A fault in a later one is for the reader that is chosen to report."""
    top = list(itertools.islice(rows, 1))
    with suppress(MinibertError):
        top.extend(itertools.islice(rows, word_rows.SAMPLE_SIZE))
    return top


# Records: JSON's objects, or the rows of a Parquet file whose cells are lists.


def _has_lists(source: Source) -> bool:
    return source.format_or_suffix == "parquet" and any(read_list_records(source))


def _has_tagged_record(source: Source) -> bool:
    """One sound row among the first is enough, so that a fault in another is reported as a fault in tagged words."""
    with suppress(MinibertError):
        values, unit = _values(source)
        for number, value in itertools.islice(values, SAMPLE_SIZE):
            if isinstance(value, dict) and _has_spans(source, value):
                return True
            with suppress(MinibertError):
                words = _row(source, number, unit, value).text
                if words and isinstance(words, list):
                    return True
    return False


def _has_spans(source: Source, record: Record) -> bool:
    """If the user names other labels, the spans are beside the point."""
    keys = {name_key(key) for flat in annotations.flat_records(record) for key in annotations.span_keys(flat)}
    return bool(keys) and keys.issuperset(map(name_key, source.columns.label))


def _values(source: Source) -> tuple[Values, str]:
    if source.format_or_suffix == "parquet":
        return read_list_records(source), "row"
    if source.format_or_suffix == "json":
        return file_values(source, lambda whole: whole if isinstance(whole, list) else None)
    return line_values(source), "line"


def _read_records(source: Source) -> Iterator[Row]:
    values, unit = _values(source)
    rows = (row for number, value in values for row in _rows_of(source, number, unit, value))
    return _with_spans_checked(source, rows, unit) if source.columns.labelled else rows


def _rows_of(source: Source, number: int, unit: str, value: Json) -> list[Row]:
    records: list[Json] = list(annotations.flat_records(value)) if isinstance(value, dict) else [value]
    if not source.columns.labelled:  # A text is answered once, however many people have annotated it.
        records = records[:1]
    try:
        return [_row(source, number, unit, record) for record in records]
    except MinibertError as error:
        raise placed(error, source.at(number, unit)) from None


def _with_spans_checked(source: Source, rows: Iterator[Row], unit: str) -> Iterator[Row]:
    """Leave out the texts that nobody has annotated, and warn of those and of spans that cannot be learned."""
    unannotated = []
    unreachable = Unreachable()
    kinds = set()
    has_label_key = False
    for row in rows:
        kinds.add(type(row.text))
        if len(kinds) > 1:
            cause = "some rows are strings with spans, and others are lists of words"
            raise MinibertError(f"{source.at(row.line, unit)}: {cause}: put each kind in a file of its own")
        if not isinstance(row.label, list):
            unannotated.append(row.line)
            continue
        if isinstance(row.text, str):
            unreachable.note(row.line, row.text, row.label)
        has_label_key |= row.columns is not None
        yield row
    if kinds and not has_label_key:
        raise FlagError(f"no text in {source.name} has spans: annotate some, or name their key with --label-column")
    unreachable.warn(f"{source.name}, {unit}")
    if unannotated:
        warn(f"{source.name}: {len(unannotated):,} text(s) left out as not annotated, on {unit} {some(unannotated)}")


def _row(source: Source, number: int, unit: str, value: Json) -> Row:
    is_labelled = source.columns.labelled
    if not isinstance(value, dict):
        if is_labelled:
            raise MinibertError('expected an object such as {"words": ["Ada", "left"], "tags": ["B-PER", "O"]}')
        return Row(number, _words(value, "the row"), unit=unit)

    text_key = _key(source, "text", value)
    label_key = None
    target: Json = None
    text = _words(value[text_key], repr(text_key))
    if is_labelled and isinstance(text, str):
        label_key, target = _spans(source, value, text_key, text)
    elif is_labelled:
        label_key = _key(source, "label", value)
        target = _tags(value[label_key], repr(label_key), text)

    id_key = source.columns.id[0] if source.columns.id else "id"
    cells = None
    if source.keeps_cells:
        cells = dict(value)
        if id_key == "id":
            cells.pop("id", None)  # Every output has it already.
    names = None
    if label_key or not is_labelled:
        names = {role: [key] for role, key in (("text", text_key), ("label", label_key)) if key}
    return Row(number, text, target, value.get(id_key), names, unit, cells)


def _spans(source: Source, record: Record, text_key: str, text: str) -> tuple[str | None, list[Span] | None]:
    """The key of a text's spans, if it has one; and those spans, or None if nobody has annotated it."""
    columns = source.columns
    named = _found(record, columns.label or (*columns.in_training("label"), *SPAN_KEYS, *USUAL_KEYS["label"]))
    holding = annotations.span_keys(record)
    holding = [key for key in named if key in holding] or ([] if columns.label else holding)
    if len(set(holding)) > 1 and holding[0] not in columns.in_training("label"):
        raise FlagError(f"several keys hold spans ({quoted(holding)}): name one with --label-column")
    if not holding and ANNOTATION_KEY in record:  # Label Studio leaves the key out if a text has no entities.
        return None, [] if record[ANNOTATION_KEY] else None
    key = next((key for key in (*holding, *named) if isinstance(record[key], list)), None)
    if key is None and all(record[each] is None for each in named):
        return None, None
    items = record[key] if key else None
    if not isinstance(items, list) or not all(map(is_span, items)):
        spans = f'or {key or named[0]!r} a list of spans such as [0, 3, "PER"]'
        raise MinibertError(f"{text_key!r} must be a list of words, each a string; {spans}")
    return key, annotations.read_spans(text, items)


def _key(source: Source, role: str, record: Record) -> str:
    """The key of a role: the one that the user named, or else the model's, or else a usual one."""
    given = source.columns.given(role)
    wanted = [given[-1]] if given else [*source.columns.in_training(role), *USUAL_KEYS[role]]
    found = _found(record, wanted)
    if not found:
        usual = "text or list of words" if role == "text" else "list of tags"
        missing = quoted(wanted) if given else usual
        raise FlagError(f"no {missing} among {quoted(list(record))}: name it with --{role}-column")
    # A row may have its text both as a string and as a list of words.
    lists = [key for key in found if isinstance(record[key], list)]
    return lists[0] if lists else found[0]


def _found(record: Record, names: Iterable[str]) -> list[str]:
    """The record's keys that have these names, in their order."""
    keys = {name_key(key): key for key in record}
    return [keys[name] for name in map(name_key, names) if name in keys]


def _tags(value: Json, name: str, words: Sized) -> list[Json]:
    if not isinstance(value, list) or not all(isinstance(tag, str | int | None) for tag in value):
        raise MinibertError(f"{name} must be a list of tags, each a string, a whole number or null")
    if len(value) != len(words):
        raise MinibertError(f"there are {len(words):,} words and {len(value):,} tags")
    return value


def _words(value: Json, name: str) -> Words | str:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return value
    if isinstance(value, str | None):
        return value or ""
    raise MinibertError(f"{name} must be a list of words, each a string, or else one string")
