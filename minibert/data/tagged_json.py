"""JSON Lines for a tagger: each object has a list of words, and a list of as many tags."""

from collections.abc import Iterator
from typing import Any

from .columns import plain, quoted
from .files import problem
from .json_files import json_rows
from .rows import Row, Source

USUAL = {
    "text": ("tokens", "words", "text", "sentence"),
    "label": ("tags", "labels", "ner tags", "ner", "upos", "pos tags", "pos", "label"),
}


def read_tagged_json(source: Source) -> Iterator[Row]:
    """If no tags are wanted, a text may also be one string."""
    for number, value, unit in json_rows(source):
        try:
            yield _row(source, number, value)._replace(unit=unit)
        except ValueError as error:
            raise problem(source.path, number, str(error), unit) from None


def _row(source: Source, number: int, value: Any) -> Row:
    is_labelled, id_key = source.columns.labelled, (*source.columns.id, "id")[0]
    if not is_labelled and not isinstance(value, dict):
        return Row(number, _words(value, "the row", may_be_string=True))
    if not isinstance(value, dict):
        raise ValueError('expected an object such as {"words": ["Ada", "left"], "tags": ["B-PER", "O"]}')
    keys = {role: _key(source, role, value) for role in ("text", "label")[: 1 + is_labelled]}
    words, tags = _words(value[keys["text"]], repr(keys["text"]), not is_labelled), value.get(keys.get("label"))
    if is_labelled:
        if not isinstance(tags, list) or not all(isinstance(tag, str | int | None) for tag in tags):
            raise ValueError(f"{keys['label']!r} must be a list of tags, each a string, a whole number or null")
        if len(tags) != len(words):
            raise ValueError(f"there are {len(words):,} words and {len(tags):,} tags")
    cells = {key: cell for key, cell in value.items() if key != "id" or id_key != key} if source.keeps_cells else None
    return Row(number, words, tags, value.get(id_key), {role: [key] for role, key in keys.items()}, cells=cells)


def _key(source: Source, role: str, row: dict[str, Any]) -> str:
    """By a flag, by the model, or by a usual name. A list goes before a string: a row may have its text both ways."""
    given, keys = getattr(source.columns, role)[-1:], {plain(key): key for key in row}
    wanted = given or (*getattr(source.columns.remembered, role, ()), *USUAL[role])
    if not (found := [keys[plain(name)] for name in wanted if plain(name) in keys]):
        missing = quoted(given) if given else "list of words" if role == "text" else "list of tags"
        raise ValueError(f"no {missing} among {quoted(list(row))}: name it with --{role}-column")
    return min(found, key=lambda key: not isinstance(row[key], list))


def _words(value: Any, name: str, may_be_string: bool) -> Any:
    is_list = isinstance(value, list) and all(isinstance(word, str) for word in value)
    if not (is_list or may_be_string and isinstance(value, str | None)):
        raise ValueError(f"{name} must be a list of words, each a string")
    return "" if value is None else value
