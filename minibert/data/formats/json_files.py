"""JSON Lines, and JSON in the shapes that pandas and others write."""

import json
import re
from collections.abc import Callable, Iterator, Sequence

from ...errors import MinibertError
from ..columns import label_columns_advice, locate
from ..files import FlagError, peek, placed, read_lines
from ..rows import Json, Row, Source, make_row
from .squad import is_squad, squad_rows

Values = Iterator[tuple[int, Json]]  # each with its line, or its place in a list
NOT_SPACE = re.compile(r"\S")
DECODER = json.JSONDecoder(strict=False)  # It takes a raw tab or line break inside a string.


def read_jsonl(source: Source) -> Iterator[Row]:
    top, values = peek(line_values(source), 2)
    if len(top) == 1:
        line, value = top[0]
        if _table_rows(source, value):
            cause = "expected an object with a string as its text; if this is a whole table, give --format json"
            raise FlagError(f"{source.at(line)}: {cause}")
    return _rows(source, values, "line")


def read_json(source: Source) -> Iterator[Row]:
    values, unit = file_values(source, lambda whole: _table_rows(source, whole))
    return _rows(source, values, unit)


def line_values(source: Source) -> Values:
    """The values of a file that is read a line at a time."""
    for number, line in enumerate(read_lines(source.path, source.encoding), 1):
        yield from _parse(source, line, number)


def file_values(source: Source, rows_of: Callable[[Json], Sequence[Json] | None]) -> tuple[Values, str]:
    """The rows that a file's one value holds, or else its values, as many tools save JSON Lines as .json.

    The string says what their numbers count. The file is read whole, since one line may hold the whole table.
    """
    text = "".join(read_lines(source.path, source.encoding, limit=2**31))
    values = list(_parse(source, text, 1))
    rows = rows_of(values[0][1]) if len(values) == 1 else None
    return (iter(values), "line") if rows is None else (enumerate(rows, 1), "item")


def _parse(source: Source, text: str, first_line: int) -> Values:
    line = first_line
    end = 0
    while found := NOT_SPACE.search(text, end):
        start = found.start()
        line += text.count("\n", end, start)
        try:
            value, end = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            position = min(error.pos, len(text) - 1)  # An error at the very end belongs to the last line.
            where = source.at(first_line + text.count("\n", 0, position))
            cause = f"{where}: this is not valid JSON ({error.msg})"
            if text.strip() in ("[", "{", "[{"):
                raise FlagError(f"{cause}: if a value runs over several lines, give --format json") from error
            raise MinibertError(f"{cause}: mend it") from error
        except (RecursionError, ValueError) as error:
            cause = "this JSON is nested too deeply, or has too long a number"
            raise MinibertError(f"{source.at(line)}: {cause}") from error
        yield line, value
        line += text.count("\n", start, end)


def _table_rows(source: Source, whole: Json) -> Sequence[Json] | None:
    """The rows of a table that is one JSON value, or None if the value is itself a row."""
    if is_squad(whole):
        return squad_rows(source, whole)
    if isinstance(whole, list):
        return whole
    if not isinstance(whole, dict):
        return None
    has_text = "text" in source.columns.roles(list(whole))
    objects = [part for part in whole.values() if isinstance(part, dict)]
    lists = [part for part in whole.values() if isinstance(part, list)]

    if objects and len(objects) == len(whole):
        if not has_text and "text" in source.columns.roles(list(objects[0])):  # {index: {column: cell}}
            return objects
        indices = dict.fromkeys(index for column in objects for index in column)  # {column: {index: cell}}
        return [{name: column.get(index) for name, column in whole.items()} for index in indices]
    are_lists = len(lists) == len(whole)
    if are_lists and whole.keys() - {"index"} == {"columns", "data"}:  # {"columns": [names], "data": [[cells]]}
        return [_with_names(whole["columns"], cells) for cells in whole["data"]]
    if len(lists) == 1 and not has_text:  # {"version": 1, "data": [rows]}
        return lists[0]
    if are_lists and len(set(map(len, lists))) == 1:  # {column: [cells]}
        return [dict(zip(whole, cells, strict=True)) for cells in zip(*lists, strict=True)]
    return None


def _with_names(names: Sequence[object], value: Json) -> Json:
    """A list with a cell for each name becomes an object. Any other value stays as it is."""
    if names and isinstance(value, list) and len(value) == len(names):
        return dict(zip(map(str, names), value, strict=True))
    return value


def _rows(source: Source, values: Values, unit: str) -> Iterator[Row]:
    columns = source.columns
    text_name = columns.text[0] if columns.text else "text"
    for number, value in values:
        is_bare_text = value is None or isinstance(value, str)
        record = {text_name: value} if is_bare_text else _with_names(columns.names, value)
        if not isinstance(record, dict):
            cause = source.at(number, unit) + ': expected an object such as {"text": "...", "label": "..."}'
            if isinstance(record, list):
                raise FlagError(f"{cause}; for lists, name each of their cells with --columns")
            raise MinibertError(cause)
        header = tuple(record)
        cells = list(record.values())
        try:
            layout = locate(columns, header)
        except MinibertError as error:
            advice = label_columns_advice(columns, header, [cells])
            raise placed(error, source.at(number, unit), advice) from None
        row = make_row(source, number, cells, layout, unit)
        yield row._replace(columns=None) if is_bare_text else row
