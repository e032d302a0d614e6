"""One reader per kind of file. Each yields (line, {role: value}) for the roles text, pair, label and id."""

import itertools
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..errors import MinibertError, first_line, import_extra, some, warn
from .columns import ColumnError, Columns, locate
from .delimited import HEADER_SEARCH, Cells, read_cells
from .files import display_name, problem, read_lines

Records = Iterator[tuple[int, dict[str, Any]]]
HEDWIG_ROW = re.compile(r"([01]{2,})\t(.*)\n?")
JSON_SPACE = re.compile(r"\s*")
NO_HEADER = "; if the file has no header, name its columns, as in --columns text,label"


def read_csv(path: str, encoding: str, columns: Columns) -> Records:
    return _from_cells(path, read_cells(path, read_lines(path, encoding), columns, ","), columns)


def read_tsv(path: str, encoding: str, columns: Columns) -> Records:
    lines = read_lines(path, encoding)
    top = list(itertools.islice(lines, 1))
    lines = itertools.chain(top, lines)
    if top and not columns.names and re.fullmatch(r"[01]{4,}\t[^\t]*", top[0]):
        return _from_digits(path, lines, encoding)
    return _from_cells(path, read_cells(path, lines, columns, "\t"), columns)


def read_hedwig(path: str, encoding: str, columns: Columns) -> Records:
    return _from_digits(path, read_lines(path, encoding), encoding)


def read_plain_lines(path: str, encoding: str, columns: Columns) -> Records:
    if columns.labelled or columns.pair:
        raise MinibertError(f"{display_name(path)} is read as one text per line: if it is a table, give its --format")
    # A blank line is a row too, so that line N of the output answers line N of the input.
    for number, line in enumerate(read_lines(path, encoding), 1):
        if number == 1 and len(cells := re.split("[,;\t]", line)) > 1 and columns.matches("text", cells):
            warn(
                f"{display_name(path)} is read as one text per line, but starts like a table: give --format csv or tsv"
            )
        yield number, {"text": line.removesuffix("\n")}


def read_jsonl(path: str, encoding: str, columns: Columns) -> Records:
    lines = enumerate(read_lines(path, encoding), 1)
    values = (pair for number, line in lines if line.strip() for pair in _json_values(path, line, number))
    return _from_objects(path, values, columns)


def read_json(path: str, encoding: str, columns: Columns) -> Records:
    """A list of rows, perhaps inside an object; or JSON Lines, which many tools save as .json."""
    values = list(_json_values(path, "".join(read_lines(path, encoding, limit=2**31)), 1))
    if len(values) == 1:
        whole = values[0][1]
        lists = [value for value in whole.values() if isinstance(value, list)] if isinstance(whole, dict) else [whole]
        is_row = isinstance(whole, dict) and columns.matches("text", list(whole))
        if len(lists) == 1 and isinstance(lists[0], list) and not is_row:
            return _from_objects(path, enumerate(lists[0], 1), columns, "item")
    return _from_objects(path, values, columns)


def read_parquet(path: str, encoding: str, columns: Columns) -> Records:
    parquet = import_extra("pyarrow.parquet", "parquet")
    try:
        rows = (row for batch in parquet.ParquetFile(path).iter_batches(1024) for row in batch.to_pylist())
        yield from _from_objects(path, enumerate(rows, 1), columns, "row")
    except (OSError, import_extra("pyarrow", "parquet").ArrowException) as error:
        raise MinibertError(f"cannot read {path} as Parquet: {first_line(error)}") from error


def read_excel(path: str, encoding: str, columns: Columns) -> Records:
    openpyxl = import_extra("openpyxl", "excel")
    try:
        with open(path, "rb") as file:
            sheet, *others = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            if others:
                warn(f"{path}: only the first sheet, {sheet.title}, is read")
            sheet.reset_dimensions()  # some programs record them wrongly, which would cut the table short
            rows = (["" if cell is None else cell for cell in row] for row in sheet.values)
            yield from _from_cells(path, enumerate(rows, 1), columns, ragged=True)
    except (OSError, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        raise MinibertError(f"cannot read {path} as an Excel workbook: {first_line(error)}") from error


def read_folder(path: str, encoding: str, columns: Columns) -> Records:
    """One file per text, in one folder per label."""
    names = sorted(file.relative_to(path) for file in Path(path).rglob("*") if file.is_file())
    names = [name for name in names if not any(part.startswith(".") or part == "Thumbs.db" for part in name.parts)]
    if columns.labelled and (loose := [name for name in names if len(name.parts) == 1]):
        warn(f"{path}: left out, being in no label's folder: {some(loose)}")
        names = [name for name in names if len(name.parts) > 1]
    for number, name in enumerate(names, 1):
        text = "".join(read_lines(str(Path(path, name)), encoding)).removesuffix("\n")
        yield number, {"text": text, "label": name.parts[0], "id": name.as_posix()}


def _from_cells(path: str, rows: Cells, columns: Columns, *, ragged: bool = False) -> Records:
    # A line with nothing but separators is no row. But in a table of one column, "" is an empty text.
    rows = ((line, cells) for line, cells in rows if any(str(cell).strip() for cell in cells) or cells == [""])
    top = list(itertools.islice(rows, HEADER_SEARCH))
    if not top:
        return
    if columns.names:
        start, line, header = 0, top[0][0], list(columns.names)
    else:
        likeness = columns.likeness([cells for _, cells in top])
        index = max(range(len(top)), key=lambda index: (likeness[index], any(top[index][1])))
        start, (line, header) = index + 1, top[index]
    try:
        positions = locate(columns, tuple(header))
    except ColumnError as error:
        raise problem(path, line, f"{error}{'' if columns.matches('text', header) else NO_HEADER}") from None
    if any(cells != [""] for _, cells in top[: max(0, start - 1)]):
        warn(f"{display_name(path)}: the header is on line {line}, and the text above it is left out")

    needed = max(positions.values()) + 1
    # The header may be a row of data whose label is a word such as "question". Then that word comes again below it.
    is_sure = columns.names or columns.text or columns.matches("label", header)
    guessed = None if is_sure else header[positions["text"]]
    for line, cells in itertools.chain(top[start:], rows):
        if cells == [""] and len(header) > 1:
            continue
        if cells == header:  # as when files have been joined
            warn(f"{display_name(path)}, line {line}: left out, being the header again")
            continue
        if ragged:
            cells += [""] * (needed - len(cells))
        elif len(cells) < needed or any(cell.strip() for cell in cells[len(header) :]):
            cause = f"{len(cells)} cell(s) where the header has {len(header)}"
            raise problem(path, line, f"{cause}: put quotes around a text that holds the separator or a line break")
        if guessed and cells[positions["text"]] == guessed:
            warn(f"{display_name(path)}, line {line}: the text is {guessed!r}, which is its column's name{NO_HEADER}")
            guessed = None
        yield line, {role: cells[position] for role, position in positions.items()}


def _from_objects(path: str, values: Iterable[tuple[int, Any]], columns: Columns, unit: str = "line") -> Records:
    for number, value in values:
        row = {columns.text or "text": value} if isinstance(value, str) else value
        try:
            if not isinstance(row, dict):
                raise ColumnError('expected an object such as {"text": "...", "label": "..."}')
            positions = locate(columns, tuple(row))
            cells = list(row.values())
            if any(isinstance(cells[positions[role]], list | dict) for role in positions.keys() & {"text", "pair"}):
                raise ColumnError("the text is a list or an object, not a string")
        except ColumnError as error:
            raise MinibertError(f"{display_name(path)}, {unit} {number}: {error}") from None
        yield number, {role: cells[position] for role, position in positions.items()}


def _json_values(path: str, text: str, first_line_number: int) -> Iterator[tuple[int, Any]]:
    decoder, start, line = json.JSONDecoder(strict=False), 0, first_line_number
    while (begin := JSON_SPACE.match(text, start).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", start, begin)
        try:
            value, start = decoder.raw_decode(text, begin)
        except json.JSONDecodeError as error:
            where = first_line_number + text.count("\n", 0, min(error.pos, len(text) - 1))
            raise problem(path, where, f"this is not valid JSON ({error.msg})") from error
        except RecursionError as error:
            raise problem(path, line, "this JSON is nested too deeply") from error
        yield line, value
        line += text.count("\n", begin, start)


def hedwig_names(path: str, encoding: str, count: int) -> list[str]:
    """The names in label_columns.txt beside the file, or else the columns' numbers."""
    listing = Path(path).with_name("label_columns.txt")
    if not listing.is_file():
        return [str(column) for column in range(count)]
    names = [line.strip() for line in read_lines(str(listing), encoding) if line.strip()]
    if len(names) != count:
        raise MinibertError(f"{path} has {count} classes, but {listing} names {len(names)}")
    return names


def _from_digits(path: str, lines: Iterator[str], encoding: str) -> Records:
    """DocBERT's toolkit, hedwig: a 0 or 1 for each class, a tab, the text."""
    names: list[str] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if not (row := HEDWIG_ROW.fullmatch(line)):
            raise problem(path, number, "expected a 0 or 1 for each class, a tab, and the text")
        names = names or hedwig_names(path, encoding, len(row[1]))
        if len(row[1]) != len(names):
            raise problem(path, number, f"{len(row[1])} classes, where the rows before have {len(names)}")
        labels = [name for name, digit in zip(names, row[1], strict=True) if digit == "1"]
        yield number, {"text": row[2], "label": labels, "classes": len(names)}
