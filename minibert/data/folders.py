"""A folder: one file per text, in one subfolder per label; or the parts of a Parquet table."""

from collections.abc import Iterator
from pathlib import Path

from ..errors import MinibertError, some, warn
from .files import read_lines
from .parquet import read_parts
from .rows import Row, Source

TABLES = {".csv", ".tsv", ".jsonl", ".xlsx"}


def read_folder(source: Source) -> Iterator[Row]:
    path = source.path
    names = sorted(file.relative_to(path) for file in Path(path).rglob("*") if file.is_file())
    names = [name for name in names if not any(part.startswith(".") or part == "Thumbs.db" for part in name.parts)]
    if parts := [name for name in names if name.suffix.lower() == ".parquet" or source.format == "parquet"]:
        # Writers keep their own notes, such as _SUCCESS, beside the parts.
        yield from read_parts(source, [part for part in parts if not part.parts[0].startswith("_")])
        return
    loose = [name for name in names if len(name.parts) == 1]
    if loose == names and (tables := [name for name in loose if TABLES & set(name.suffixes)]):
        raise MinibertError(f"{path} holds tables ({some(tables)}): name one of them, or join them into one file")
    if source.columns.labelled and loose:
        warn(f"{path}: left out, being in no label's folder: {some(loose)}")
        names = [name for name in names if len(name.parts) > 1]
    for number, name in enumerate(names, 1):
        text = "".join(read_lines(str(Path(path, name)), source.encoding)).removesuffix("\n")
        yield Row(number, text, name.parts[0], name.as_posix(), unit="file")
