"""A user's file of tagged words: CoNLL's columns, or JSON objects with a list of words and a list of as many tags."""

import itertools
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import MinibertError
from .columns import name_key, quoted
from .files import TOP, FlagError, placed, suffix_of
from .formats import conll
from .formats.json_files import Values, file_values, line_values
from .rows import Json, Row, Source, Words

TABLE_FORMATS = ("csv", "parquet", "xlsx")
USUAL_KEYS = {
    "text": ("tokens", "words", "text", "sentence"),
    "label": ("tags", "labels", "ner tags", "ner", "upos", "pos tags", "pos", "label"),
}


def is_json(source: Source) -> bool:
    return source.format_or_suffix in ("json", "jsonl", "ndjson")


def is_tagged(source: Source, known_tags: Collection[str] = ()) -> bool:
    """Whether a file holds tagged words, by its name or by its first lines. `known_tags` are a trained tagger's."""
    if source.format_or_suffix in conll.SUFFIXES:
        return True
    is_table = source.separator or source.columns.names or suffix_of(source.path) in TABLE_FORMATS
    if is_table or not Path(source.path).is_file():
        return False
    if is_json(source):
        return _has_tagged_row(source)
    if source.format or source.columns.text:
        return False
    return conll.is_conll(source, known_tags)


def read_tagged(source: Source) -> Iterator[Row]:
    """Each sentence's words, and their tags. A tag is None where the file gives none."""
    if is_json(source):
        return _read_json(source)
    is_table = source.separator or source.columns.names or source.format_or_suffix in TABLE_FORMATS
    if is_table or Path(source.path).is_dir():
        kinds = "CoNLL-U, JSON Lines, or a word and its tag on each line with a tab or a space between"
        raise MinibertError(f"{source.name} cannot be read as tagged words, which come as {kinds}")
    return conll.read_conll(source)


def _has_tagged_row(source: Source) -> bool:
    """One sound row among the first is enough, so that a fault in another is reported as a fault in tagged words."""
    with suppress(MinibertError):
        values, unit = _json_values(source)
        for number, value in itertools.islice(values, TOP):
            with suppress(MinibertError):
                if _json_row(source, number, unit, value).text:
                    return True
    return False


def _json_values(source: Source) -> tuple[Values, str]:
    if source.format_or_suffix == "json":
        return file_values(source, lambda whole: whole if isinstance(whole, list) else None)
    return line_values(source), "line"


def _read_json(source: Source) -> Iterator[Row]:
    values, unit = _json_values(source)
    for number, value in values:
        try:
            row = _json_row(source, number, unit, value)
        except MinibertError as error:
            raise placed(error, source.at(number, unit)) from None
        yield row


def _json_row(source: Source, number: int, unit: str, value: Json) -> Row:
    is_labelled = source.columns.labelled
    if not isinstance(value, dict):
        if is_labelled:
            raise MinibertError('expected an object such as {"words": ["Ada", "left"], "tags": ["B-PER", "O"]}')
        return Row(number, _words(value, "the row", may_be_string=True), unit=unit)

    keys = {"text": _key(source, "text", value)}
    if is_labelled:
        keys["label"] = _key(source, "label", value)
    words = _words(value[keys["text"]], repr(keys["text"]), may_be_string=not is_labelled)
    tags = value[keys["label"]] if is_labelled else None
    if is_labelled:
        if not isinstance(tags, list) or not all(isinstance(tag, str | int | None) for tag in tags):
            raise MinibertError(f"{keys['label']!r} must be a list of tags, each a string, a whole number or null")
        if len(tags) != len(words):
            raise MinibertError(f"there are {len(words):,} words and {len(tags):,} tags")

    id_key = source.columns.id[0] if source.columns.id else "id"
    cells = None
    if source.keeps_cells:
        cells = dict(value)
        if id_key == "id":
            cells.pop("id", None)  # Every output has it already.
    names = {role: [key] for role, key in keys.items()}
    return Row(number, words, tags, value.get(id_key), names, unit, cells)


def _key(source: Source, role: str, record: dict[str, Json]) -> str:
    """The key of a role: the one that the user named, or else the model's, or else a usual one."""
    given = source.columns.given(role)
    wanted = [given[-1]] if given else [*source.columns.in_training(role), *USUAL_KEYS[role]]
    keys = {name_key(key): key for key in record}
    found = [keys[name] for name in map(name_key, wanted) if name in keys]
    if not found:
        usual = "list of words" if role == "text" else "list of tags"
        missing = quoted(wanted) if given else usual
        raise FlagError(f"no {missing} among {quoted(list(record))}: name it with --{role}-column")
    # A row may have its text both as a string and as a list of words.
    lists = [key for key in found if isinstance(record[key], list)]
    return lists[0] if lists else found[0]


def _words(value: Json, name: str, may_be_string: bool) -> Words | str:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return value
    if may_be_string and isinstance(value, str | None):
        return value or ""
    raise MinibertError(f"{name} must be a list of words, each a string")
