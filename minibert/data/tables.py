"""A user's file of texts, in whatever format: as a stream of rows, or whole as texts and labels."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import MinibertError, some, warn
from .columns import NoLabelColumn as NoLabelColumn
from .columns import quoted
from .files import MAX_ROW_CHARACTERS, FlagError, display_name, peek, place, read_lines, too_long
from .formats import conll
from .formats.delimited import read_delimited
from .formats.folders import read_folder
from .formats.json_files import read_json, read_jsonl
from .formats.lines import is_fasttext, is_hedwig, read_fasttext, read_hedwig, read_plain
from .formats.parquet import read_parquet
from .formats.workbooks import read_workbook
from .labels import is_blank
from .numbers import as_number, with_decimal_points
from .origins import Origin, TextsWithOrigin
from .rows import Row, Source, Split

FORMATS = ("csv", "tsv", "jsonl", "json", "lines", "hedwig", "fasttext", "parquet", "xlsx", "conll")
OTHER_SUFFIXES = {"txt": "lines", "ndjson": "jsonl", "tab": "tsv", "xlsm": "xlsx"}
# Some readers open the file themselves. The others are handed its lines, since the first few may decide the format.
FILE_READERS = {"jsonl": read_jsonl, "json": read_json, "parquet": read_parquet, "xlsx": read_workbook}
LINE_READERS = {"lines": read_plain, "hedwig": read_hedwig, "fasttext": read_fasttext}
SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}


class SeveralLabels(FlagError):
    """A row has several labels where one is wanted. `cause` is the message without its remedy."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}: train with --multi-label"


def read_rows(source: Source) -> Iterator[Row]:
    """A file's rows, one at a time."""
    for row in _read(source):
        length = len(row.text) if isinstance(row.text, str) else sum(map(len, row.text))
        if length > MAX_ROW_CHARACTERS:
            raise too_long(source.at(row.line, row.unit))
        yield row


def read_labelled(source: Source, multi_label: bool = False) -> Split:
    """A whole file's texts and labels."""
    return as_labelled(source.path, read_rows(source), multi_label)


def as_labelled(path: str, rows: Iterable[Row], multi_label: bool) -> Split:
    """The rows' texts and labels. A row with no label is reported and left out, unless the task is multi-label."""
    texts, labels, lines, ids = [], [], [], []
    unlabelled_lines = []
    seen: dict[str, str] = {}  # Rows with the same label share one string, to save memory.
    for row in rows:
        label = row.label
        if isinstance(label, list) and not multi_label:
            if len(label) > 1:
                raise SeveralLabels(f"{place(path, row.line, row.unit)}: the row has several labels")
            label = label[0] if label else None
        if is_blank(label) and not multi_label:
            unlabelled_lines.append(row.line)
            continue
        if isinstance(label, str):
            if label in SPREADSHEET_ERRORS and label not in seen:
                where = place(path, row.line, row.unit)
                warn(f"{where}: {label} is read as a label; if it is an error, mend or clear it")
            label = seen.setdefault(label, label)
        texts.append(row.text)
        labels.append(label)
        lines.append(row.line)
        ids.append(row.id)
    if unlabelled_lines:
        where = f"{row.unit} {some(unlabelled_lines)}"
        warn(f"{display_name(path)}: {len(unlabelled_lines):,} row(s) left out for a blank label, on {where}")
    if not texts:
        raise MinibertError(f"{display_name(path)} has no labelled rows")
    return Split(TextsWithOrigin(texts, Origin(lines, ids, row.unit)), labels)


def with_numbers(path: str, rows: Iterable[Row]) -> Iterator[Row]:
    """The same rows, with each label read as a number."""
    rows = list(rows)  # The whole column says what a comma in it means.
    labels = with_decimal_points([row.label for row in rows], any(row.has_semicolons for row in rows))
    for row, label in zip(rows, labels, strict=True):
        try:
            number = as_number(label)
        except MinibertError as error:
            where = place(path, row.line, row.unit)
            if not row.columns:
                raise MinibertError(f"{where}: {error}") from None
            column = quoted(row.columns["label"])
            raise FlagError(f"{where}: in {column}, {error}, or name another column with --label-column") from None
        yield row._replace(label=number)


def warn_of_blanks(path: str, rows: Iterable[Row]) -> Iterator[Row]:
    """The same rows, and after them one warning for those whose text, or either text of a pair, is blank."""
    count = 0
    first_lines = []  # A stream may be of any length, so only the lines that are shown are kept.
    for row in rows:
        has_blank = is_blank(row.text) if isinstance(row.text, str) else any(map(is_blank, row.text))
        if has_blank:
            count += 1
            if count <= 8:
                first_lines.append(row.line)
        yield row
    if count:
        where = f"{row.unit} {some(first_lines)}"
        if count > len(first_lines):
            where += " and others"
        warn(f"{display_name(path)}: {count:,} row(s) have a blank text, on {where}; they are kept in their places")


def _read(source: Source) -> Iterator[Row]:
    """Choose the reader: by the format that the user gave, by the file's name, or by its first lines."""
    if source.path == "-":
        file_format = source.format or "lines"
    elif not Path(source.path).exists():
        raise MinibertError(f"{source.path} does not exist")
    elif Path(source.path).is_dir():
        return read_folder(source)
    else:
        file_format = OTHER_SUFFIXES.get(source.format_or_suffix, source.format_or_suffix)

    if file_format in conll.SUFFIXES:
        remedy = "use --task tag" if source.columns.labelled else "here, give a file with a text on each line"
        raise FlagError(f"{source.name} holds a tag for each word, and so is for a tagger: {remedy}")
    if file_format in FILE_READERS:
        return FILE_READERS[file_format](source)
    lines = read_lines(source.path, source.encoding)
    if file_format in ("lines", "tsv") and source.format != "lines":
        top, lines = peek(lines)
        file_format = _format_by_content(source, file_format, top)
    elif file_format not in FORMATS:
        file_format = _format_of_unknown_name(source)
    if file_format in LINE_READERS:
        return LINE_READERS[file_format](source, lines)
    return read_delimited(source, lines, "," if file_format == "csv" else "\t")


def _format_by_content(source: Source, format_by_name: str, top: list[str]) -> str:
    """Several formats go by the names .txt and .tsv."""
    columns = source.columns
    is_table = bool(columns.names or source.separator)
    has_columns = is_table or columns.text or columns.pair
    if not (has_columns or columns.label or source.format) and is_fasttext(source, top):
        return "fasttext"
    if format_by_name == "lines" and not (has_columns or columns.labelled):
        return "lines"
    if is_hedwig(top) and not is_table:
        return "hedwig"
    return "tsv"  # Its reader finds the separator, if that is no tab.


def _format_of_unknown_name(source: Source) -> str:
    """fastText's files have names such as cooking.train."""
    if source.separator or source.columns.names:
        return "tsv"
    if Path(source.path).is_file():
        try:
            top, _ = peek(read_lines(source.path, source.encoding))
        except MinibertError:
            top = []  # It is not text, and its format is the first thing to settle.
        if is_fasttext(source, top):
            return "fasttext"
    remedy = f"give --format {'|'.join(FORMATS)}, or save it in one of those formats"
    raise FlagError(f"cannot tell what kind of file {source.path} is: {remedy}")
