"""Lists, NumPy arrays and pandas columns, as plain lists."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import MinibertError, some
from .files import MAX_ROW_CHARACTERS
from .tables import Split


def as_list(values: Any, what: str) -> list[Any]:
    if values is None:  # in the words that scikit-learn looks for
        raise MinibertError(f"{what} are needed. Expected array-like (array or non-string sequence), got None")
    if isinstance(values, str | bytes | Mapping | set) or not {"__iter__", "__array__"} & set(dir(values)):
        raise MinibertError(f"{what} must be a list, an array or a column, not a {type(values).__name__}")
    if hasattr(values, "toarray"):  # a sparse matrix
        values = values.toarray()
    return np.asarray(values).tolist() if hasattr(values, "__array__") else list(values)


def as_text(item: Any, index: int) -> Any:
    """A string, or a pair of strings."""
    parts = item if isinstance(item, list | tuple) else (item,)
    if len(parts) not in (1, 2) or not all(isinstance(part, str) for part in parts):
        raise MinibertError(f"text {index} is {item!r:.60}, where a string or a pair of strings is needed")
    if sum(map(len, parts)) > MAX_ROW_CHARACTERS:
        raise MinibertError(f"text {index} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters")
    return parts[0] if len(parts) == 1 else tuple(parts)


def as_texts(values: Any) -> list[Any]:
    return [as_text(item, index) for index, item in enumerate(as_list(values, "texts"))]


def as_split(texts: Any, labels: Any, label_columns: list[str] | None = None) -> Split:
    """If the labels are a table with named columns, they are put in the order of `label_columns`."""
    split, given = Split(as_texts(texts), as_list(labels, "labels")), column_names(labels).get("label")
    if len(split.texts) != len(split.labels) or not split.texts:
        raise MinibertError(f"there are {len(split.texts):,} texts and {len(split.labels):,} labels")
    if not given or not label_columns or given == label_columns:
        return split
    if sorted(given) != sorted(label_columns):
        raise MinibertError(f"the labels' columns are {some(given)}, but in training they were {some(label_columns)}")
    order = [given.index(name) for name in label_columns]
    return Split(split.texts, [[row[column] for column in order] for row in split.labels])


def column_names(labels: Any) -> dict[str, list[str]]:
    """Those of a DataFrame, as a model remembers them."""
    return {"label": [str(name) for name in labels.columns]} if hasattr(labels, "columns") else {}


def as_weights(values: Any, rows: int) -> np.ndarray | None:
    if values is None:
        return None
    weights = np.asarray(as_list(values, "sample_weight"))
    if weights.shape != (rows,) or weights.dtype.kind not in "biuf" or not np.isfinite(weights).all():
        raise MinibertError(f"sample_weight must be one finite number for each of the {rows:,} texts")
    if weights.min() < 0 or not weights.any():
        raise MinibertError("sample_weight must have no weight below zero, and at least one above")
    return weights.astype(float)


def is_matrix(rows: list[Any]) -> bool:
    """Whether multi-label labels come as scikit-learn has them, with a 0/1 column per label."""
    return all(
        isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) > 1 and all(x in (0, 1) for x in row)
        for row in rows
    )
