"""JSON Lines, and JSON in the shapes that pandas and others write."""

import json
import re
from collections.abc import Iterator
from typing import Any

from . import advice
from .columns import ColumnError, locate
from .files import display_name, peek, problem, read_lines, suffix_of
from .rows import Row, Source, make_row

Values = Iterator[tuple[int, Any]]  # each with its line, or its place in a list
NOT_SPACE = re.compile(r"\S")


def read_jsonl(source: Source) -> Iterator[Row]:
    lines = enumerate(read_lines(source.path, source.encoding), 1)
    top, values = peek((value for number, line in lines for value in _values(source, line, number)), 2)
    if len(top) == 1 and _items(source, top[0][1]):
        cause = "expected an object with a string as its text; if this is a whole table, give --format json"
        raise problem(source.path, top[0][0], cause)
    return _rows(source, values, "line")


def read_json(source: Source) -> Iterator[Row]:
    """One value that holds all the rows; or JSON Lines, which many tools save as .json."""
    values = list(_values(source, "".join(read_lines(source.path, source.encoding, limit=2**31)), 1))
    if len(values) == 1 and (items := _items(source, values[0][1])) is not None:
        return _rows(source, enumerate(items, 1), "item")
    return _rows(source, iter(values), "line")


def json_rows(source: Source) -> Iterator[tuple[int, Any, str]]:
    """Each value of JSON Lines, or each item of one list of objects, with its number and what that counts."""
    if (source.format or suffix_of(source.path)) == "json":
        values = list(_values(source, "".join(read_lines(source.path, source.encoding, limit=2**31)), 1))
        if len(values) == 1 and isinstance(items := values[0][1], list):
            return ((number, item, "item") for number, item in enumerate(items, 1))
        return ((*each, "line") for each in values)
    lines = enumerate(read_lines(source.path, source.encoding), 1)
    return ((*each, "line") for number, line in lines for each in _values(source, line, number))


def _items(source: Source, whole: Any) -> list | None:
    """The rows of a table that is one JSON value. None if the value is itself a row."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else None
    parts = list(whole.values())
    lists = [part for part in parts if isinstance(part, list)]
    are_objects = bool(parts) and all(isinstance(part, dict) for part in parts)
    has_text = "text" in source.columns.roles(list(whole))
    if are_objects and not has_text and "text" in source.columns.roles(list(parts[0])):  # pandas' orient="index"
        return parts
    if are_objects:  # pandas' default: {column: {index: cell}}
        indices = dict.fromkeys(index for column in parts for index in column)
        return [{name: column.get(index) for name, column in whole.items()} for index in indices]
    if len(lists) == len(parts) and whole.keys() - {"index"} == {"columns", "data"}:  # pandas' orient="split"
        return [_named(whole["columns"], cells) for cells in whole["data"]]
    if len(lists) == 1 and not has_text:
        return lists[0]
    if len(lists) == len(parts) and len(set(map(len, lists))) == 1:  # {column: [cells]}
        return [_named(whole, list(cells)) for cells in zip(*lists, strict=True)]
    return None


def _named(names: Any, cells: Any) -> Any:
    is_row = isinstance(cells, list) and len(cells) == len(names) > 0
    return dict(zip(map(str, names), cells, strict=True)) if is_row else cells


def _rows(source: Source, values: Values, unit: str) -> Iterator[Row]:
    columns = source.columns
    for number, value in values:
        is_text = isinstance(value, str | None)
        row = {(*columns.text, "text")[0]: value} if is_text else _named(columns.names, value)
        if not isinstance(row, dict):
            cause = 'expected an object such as {"text": "...", "label": "..."}'
            hint = "; for lists, name each of their cells with --columns" if isinstance(row, list) else ""
            raise problem(source.path, number, cause + hint, unit)
        cells = list(row.values())
        try:
            found = locate(columns, tuple(row))
        except ColumnError as error:
            hint = advice.label_columns(columns, list(row), [cells])
            raise error.kind(f"{display_name(source.path)}, {unit} {number}: {error}{hint}") from None
        made = make_row(source, number, cells, found, unit)
        yield made._replace(columns=None) if is_text else made


def _values(source: Source, text: str, first_line: int) -> Values:
    decoder, start, line = json.JSONDecoder(strict=False), 0, first_line
    while found := NOT_SPACE.search(text, start):
        begin = found.start()
        line += text.count("\n", start, begin)
        try:
            value, start = decoder.raw_decode(text, begin)
        except json.JSONDecodeError as error:
            where = first_line + text.count("\n", 0, min(error.pos, len(text) - 1))
            remedy = "if a value runs over several lines, give --format json" if text.strip() in "[{" else "mend it"
            raise problem(source.path, where, f"this is not valid JSON ({error.msg}): {remedy}") from error
        except (RecursionError, ValueError) as error:
            raise problem(source.path, line, "this JSON is nested too deeply, or has too long a number") from error
        yield line, value
        line += text.count("\n", begin, start)
