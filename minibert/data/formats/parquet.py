"""A Parquet file, or a folder of its parts."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from ...errors import MinibertError, first_line, import_extra, some
from ..columns import Layout, label_columns_advice, locate
from ..files import TOP, placed
from ..rows import Row, Source, make_row

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

SPLIT_NAME = re.compile(r"(?<![a-z])(train|dev|val|valid|validation|test)(?![a-z])")
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
BATCH_ROWS = 1024

Partition = dict[str, str | None]  # the cells that all rows of a part share, by their column's name


def read_parquet(source: Source) -> Iterator[Row]:
    return _read_part(source, Path(source.path), {}, itertools.count(1))


def read_list_records(source: Source) -> Iterator[tuple[int, dict]]:
    """The numbered rows as JSON would have them, if any column holds lists; and otherwise none."""
    arrow = import_extra("pyarrow", "parquet")
    parquet = import_extra("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(source.path) as file:
            if any(arrow.types.is_list(kind) or arrow.types.is_large_list(kind) for kind in file.schema_arrow.types):
                batches = (batch.to_pylist() for batch in file.iter_batches(BATCH_ROWS))
                yield from enumerate(itertools.chain.from_iterable(batches), 1)
    except (OSError, UnicodeError, OverflowError, arrow.ArrowException) as error:
        raise MinibertError(f"cannot read {source.path} as Parquet: {first_line(error)}") from error


def read_parts(source: Source, files: list[Path]) -> Iterator[Row]:
    """The rows of a folder's files, numbered on from one to the next."""
    # Writers keep their own notes, such as _SUCCESS, beside the parts.
    parts = [file for file in files if not file.parts[0].startswith("_")]
    splits = {name for part in parts for name in SPLIT_NAME.findall(part.as_posix().lower())}
    if len(splits) > 1:
        raise MinibertError(f"{source.path} holds several splits ({some(parts)}): name one file, or one split's folder")
    numbers = itertools.count(1)
    for part in parts:
        yield from _read_part(source, Path(source.path, part), _partition(part), numbers)


def _partition(part: Path) -> Partition:
    """A subfolder such as label=spam stands for a column."""
    cells: Partition = {}
    for folder in part.parent.parts:
        if "=" in folder:
            name, cell = folder.split("=", 1)
            cells[name] = None if cell == NULL_PARTITION else unquote(cell)
    return cells


def _read_part(source: Source, path: Path, partition: Partition, numbers: Iterator[int]) -> Iterator[Row]:
    arrow = import_extra("pyarrow", "parquet")
    parquet = import_extra("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(path) as file:
            layout = _layout(source, path, file, partition)
            if source.keeps_cells:
                wanted = dict(enumerate(layout.header))
            else:  # The other columns may be large, as pictures are.
                wanted = {at: layout.header[at] for positions in layout.positions.values() for at in positions}
            stored = [name for name in file.schema_arrow.names if name in wanted.values()]
            for batch in file.iter_batches(BATCH_ROWS, columns=stored):
                for record in batch.to_pylist():
                    cells = {at: record.get(name, partition.get(name)) for at, name in wanted.items()}
                    yield make_row(source, next(numbers), cells, layout, "row")
    except (OSError, UnicodeError, OverflowError, arrow.ArrowException) as error:
        raise MinibertError(f"cannot read {path} as Parquet: {first_line(error)}") from error


def _layout(source: Source, path: Path, file: "ParquetFile", partition: Partition) -> Layout:
    stored = file.schema_arrow.names
    header = stored + [name for name in partition if name not in stored]
    try:
        return locate(source.columns, tuple(header))
    except MinibertError as error:
        first_batch = next(file.iter_batches(TOP), None)
        records = [] if first_batch is None else first_batch.to_pylist()
        advice = label_columns_advice(source.columns, stored, [list(record.values()) for record in records])
        raise placed(error, str(path), advice) from None
