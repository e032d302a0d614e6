"""A user's file, of whatever kind, as a stream of rows."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import MinibertError, some, warn
from . import tagged
from .columns import NoLabelColumn as NoLabelColumn
from .columns import quoted
from .delimited import read_delimited
from .files import MAX_ROW_CHARACTERS, display_name, peek, problem, read_lines, suffix_of, too_long
from .folders import read_folder
from .json_files import read_json, read_jsonl
from .labels import is_blank
from .lines import is_fasttext, is_hedwig, read_fasttext, read_hedwig, read_plain
from .numbers import as_number
from .parquet import read_parquet
from .rows import Row, Source
from .workbooks import read_workbook

FORMATS = ("csv", "tsv", "jsonl", "json", "lines", "hedwig", "fasttext", "parquet", "xlsx", "conll")
OTHER_SUFFIXES = {"txt": "lines", "ndjson": "jsonl", "tab": "tsv", "xlsm": "xlsx"}
FILE_READERS: dict[str, Callable[[Source], Iterator[Row]]] = {
    "jsonl": read_jsonl,
    "json": read_json,
    "parquet": read_parquet,
    "xlsx": read_workbook,
}
LINE_READERS: dict[str, Callable[[Source, Iterator[str]], Iterator[Row]]] = {
    "csv": lambda source, lines: read_delimited(source, lines, ","),
    "tsv": lambda source, lines: read_delimited(source, lines, "\t"),
    "lines": read_plain,
    "hedwig": read_hedwig,
    "fasttext": read_fasttext,
}
SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}


class SeveralLabels(MinibertError):
    """A row has several labels where one is wanted. `cause` is the message without its remedy."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}: train with --multi-label"


class Split(NamedTuple):
    texts: list
    labels: list


def read_rows(source: Source) -> Iterator[Row]:
    for row in _open(source):
        if (len(row.text) if isinstance(row.text, str) else sum(map(len, row.text))) > MAX_ROW_CHARACTERS:
            raise too_long(source.path, row.line, row.unit)
        yield row


def read_labelled(source: Source, multi_label: bool = False) -> Split:
    return as_labelled(source.path, read_rows(source), multi_label)


def as_labelled(path: str, rows: Iterable[Row], multi_label: bool) -> Split:
    """A whole file. A row with no label is reported by line and left out, unless the task is multi-label."""
    name, split, unlabelled = display_name(path), Split([], []), []
    spellings: dict[str, str] = {}  # one string per label, not one per row
    for row in rows:
        label = row.label
        if isinstance(label, list) and not multi_label:
            if len(label) > 1:
                raise SeveralLabels(f"{name}, {row.unit} {row.line}: the row has several labels")
            label = label[0] if label else None
        if is_blank(label) and not multi_label:
            unlabelled.append(row.line)
            continue
        if isinstance(label, str):
            if label in SPREADSHEET_ERRORS and label not in spellings:
                warn(f"{name}, {row.unit} {row.line}: {label} is read as a label; if it is an error, mend or clear it")
            label = spellings.setdefault(label, label)
        split.texts.append(row.text)
        split.labels.append(label)
    if unlabelled:
        warn(f"{name}: {len(unlabelled):,} row(s) left out for a blank label, on {row.unit} {some(unlabelled)}")
    if not split.texts:
        raise MinibertError(f"{name} has no labelled rows")
    return split


def with_numbers(path: str, rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        try:
            yield row._replace(label=as_number(row.label))
        except ValueError as error:
            where = f"in {quoted(row.columns['label'])}, " if row.columns else ""
            other = ", or name another column with --label-column" * bool(row.columns)
            raise problem(path, row.line, f"{where}{error}{other}", row.unit) from None


def warn_of_blanks(path: str, rows: Iterable[Row]) -> Iterator[Row]:
    """The same rows, and after them one warning for those whose text, or either text of a pair, is blank."""
    count, first_lines = 0, []
    for row in rows:
        if is_blank(row.text) if isinstance(row.text, str) else any(map(is_blank, row.text)):
            count += 1
            if count <= 8:
                first_lines.append(row.line)
        yield row
    if count:
        where = f"{row.unit} {some(first_lines)}" + (" and others" if count > len(first_lines) else "")
        warn(f"{display_name(path)}: {count:,} row(s) have a blank text, on {where}; they are kept in their places")


def _open(source: Source) -> Iterator[Row]:
    path = source.path
    if path != "-" and not Path(path).exists():
        raise MinibertError(f"{path} does not exist")
    if path != "-" and Path(path).is_dir():
        return read_folder(source)
    suffix = "txt" if path == "-" else suffix_of(path)
    form = source.format or OTHER_SUFFIXES.get(suffix, suffix)
    if form in tagged.SUFFIXES:
        raise MinibertError(f"{display_name(path)} holds a tag for each word, and so is for a tagger: use --task tag")
    if form in FILE_READERS:
        return FILE_READERS[form](source)
    lines = read_lines(path, source.encoding)
    if form in ("lines", "tsv") and source.format != "lines":
        top, lines = peek(lines)
        form = _by_content(source, form, top)
    elif form not in FORMATS:
        form = _of_unknown_name(source)
    return LINE_READERS[form](source, lines)


def _by_content(source: Source, form: str, top: list[str]) -> str:
    """Several formats go by the names .txt and .tsv."""
    columns = source.columns
    is_table = bool(columns.names or source.separator)
    has_columns = is_table or columns.text or columns.pair
    if not (has_columns or columns.label or source.format) and is_fasttext(source, top):
        return "fasttext"
    if form == "lines" and not (has_columns or columns.labelled):
        return "lines"
    return "hedwig" if is_hedwig(top) and not is_table else "tsv"  # whose reader finds the separator


def _of_unknown_name(source: Source) -> str:
    if source.separator or source.columns.names:
        return "tsv"
    try:  # fastText's files have names such as cooking.train
        if Path(source.path).is_file() and is_fasttext(source, peek(read_lines(source.path, source.encoding))[0]):
            return "fasttext"
    except MinibertError:
        pass  # it is not text, and its format is the first thing to settle
    remedy = f"give --format {'|'.join(FORMATS)}, or save it in one of those formats"
    raise MinibertError(f"cannot tell what kind of file {source.path} is: {remedy}")
