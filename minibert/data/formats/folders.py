"""A folder: one file per text, in one subfolder per label; or the parts of a Parquet table."""

from collections.abc import Iterator
from pathlib import Path

from ...errors import MinibertError, some, warn
from ..files import read_lines
from ..rows import Row, Source
from .parquet import read_parts

TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".xlsx"}


def read_folder(source: Source) -> Iterator[Row]:
    folder = Path(source.path)
    every_file = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    files = [file for file in every_file if not _is_hidden(file)]

    parts = [file for file in files if file.suffix.lower() == ".parquet" or source.format == "parquet"]
    if parts:
        yield from read_parts(source, parts)
        return

    loose = [file for file in files if len(file.parts) == 1]
    tables = [file for file in loose if TABLE_SUFFIXES & set(file.suffixes)]
    if tables and loose == files:
        remedy = "name one of them, or join them into one file"
        raise MinibertError(f"{source.path} holds tables ({some(tables)}): {remedy}")
    if source.columns.labelled and loose:
        warn(f"{source.path}: left out, being in no label's folder: {some(loose)}")
        files = [file for file in files if len(file.parts) > 1]
    layout = "a file per text, in a folder per label" if source.columns.labelled else "a file per text"
    for number, file in enumerate(files, 1):
        text = "".join(read_lines(str(folder / file), source.encoding))
        yield Row(number, text.removesuffix("\n"), label=file.parts[0], id=file.as_posix(), unit="file", format=layout)


def _is_hidden(file: Path) -> bool:
    return any(part.startswith(".") or part == "Thumbs.db" for part in file.parts)
