"""Lists, NumPy arrays and pandas columns, as plain lists."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import MinibertError
from .files import MAX_ROW_CHARACTERS
from .tables import Split


def as_list(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__iter__"):
        raise MinibertError(f"{what} must be a list, an array or a column, not a {type(values).__name__}")
    if hasattr(values, "toarray"):  # a sparse matrix
        values = values.toarray()
    return np.asarray(values).tolist() if hasattr(values, "__array__") else list(values)


def as_texts(values: Any) -> list[Any]:
    """Each item a string, or a pair of strings."""
    texts = as_list(values, "texts")
    for index, item in enumerate(texts):
        parts = item if isinstance(item, list | tuple) else (item,)
        if len(parts) not in (1, 2) or not all(isinstance(part, str) for part in parts):
            raise MinibertError(f"text {index} is {item!r:.60}, where a string or a pair of strings is needed")
        if sum(map(len, parts)) > MAX_ROW_CHARACTERS:
            raise MinibertError(f"text {index} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters")
        texts[index] = parts[0] if len(parts) == 1 else tuple(parts)
    return texts


def as_split(texts: Any, labels: Any) -> Split:
    split = Split(as_texts(texts), as_list(labels, "labels"))
    if len(split.texts) != len(split.labels) or not split.texts:
        raise MinibertError(f"there are {len(split.texts):,} texts and {len(split.labels):,} labels")
    return split


def is_matrix(rows: list[Any]) -> bool:
    """Whether multi-label labels come as scikit-learn has them, with a 0/1 column per label."""
    return all(
        isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) > 1 and all(x in (0, 1) for x in row)
        for row in rows
    )
