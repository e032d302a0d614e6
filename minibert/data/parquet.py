"""A Parquet file, or a folder of its parts."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from ..errors import MinibertError, first_line, import_extra, some
from . import advice
from .columns import ColumnError, locate
from .files import TOP
from .rows import Row, Source, make_row

SPLIT_NAME = re.compile(r"(?<![a-z])(train|dev|val|valid|validation|test)(?![a-z])")


def read_parquet(source: Source) -> Iterator[Row]:
    return _read_part(source, Path(source.path), {}, itertools.count(1))


def read_parts(source: Source, parts: list[Path]) -> Iterator[Row]:
    """Rows are numbered on through the parts. A subfolder such as label=spam stands for a column."""
    if len({word for part in parts for word in SPLIT_NAME.findall(part.as_posix().lower())}) > 1:
        raise MinibertError(f"{source.path} holds several splits ({some(parts)}): name one file, or one split's folder")
    numbers = itertools.count(1)
    for part in parts:
        pairs = (folder.split("=", 1) for folder in part.parts[:-1] if "=" in folder)
        shared = {name: None if cell == "__HIVE_DEFAULT_PARTITION__" else unquote(cell) for name, cell in pairs}
        yield from _read_part(source, Path(source.path, part), shared, numbers)


def _read_part(source: Source, path: Path, shared: dict[str, str | None], numbers: Iterator[int]) -> Iterator[Row]:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(path) as file:
            stored = file.schema_arrow.names
            header = (*stored, *(name for name in shared if name not in stored))
            try:
                found = locate(source.columns, header)
            except ColumnError as error:
                top = [row for batch in itertools.islice(file.iter_batches(TOP), 1) for row in batch.to_pylist()]
                hint = advice.label_columns(source.columns, stored, [list(row.values()) for row in top])
                raise error.kind(f"{path}: {error}{hint}") from None
            wanted = {at: header[at] for positions in found.positions.values() for at in positions}
            if source.keeps_cells:  # and only then, since the other columns may be large, as pictures are
                wanted = dict(enumerate(header))
            for batch in file.iter_batches(1024, columns=[name for name in stored if name in wanted.values()]):
                for row in batch.to_pylist():
                    cells = {at: row.get(name, shared.get(name)) for at, name in wanted.items()}
                    yield make_row(source, next(numbers), cells, found, "row")
    except (OSError, UnicodeError, OverflowError, arrow.ArrowException) as error:
        raise MinibertError(f"cannot read {path} as Parquet: {first_line(error)}") from error
