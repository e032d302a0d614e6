"""Lists, NumPy arrays and pandas columns, as plain lists."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import MinibertError, some, warn
from .columns import MODEL_ROLES
from .files import MAX_ROW_CHARACTERS
from .labels import Labels, is_blank, is_matrix, label_key
from .tables import Split


def as_list(values: Any, what: str) -> list[Any]:
    if values is None:  # in the words that scikit-learn looks for
        raise MinibertError(f"{what} are needed. Expected array-like (array or non-string sequence), got None")
    if isinstance(values, str | bytes | Mapping | set) or not {"__iter__", "__array__"} & set(dir(values)):
        raise MinibertError(f"{what} must be a list, an array or a column, not a {type(values).__name__}")
    if hasattr(values, "toarray"):  # a sparse matrix
        values = values.toarray()
    if hasattr(values, "isna"):  # pandas would make floats of whole numbers with one missing
        values = values.astype(object)
    return np.asanyarray(values).tolist() if hasattr(values, "__array__") else list(values)


def as_text(item: Any, index: int) -> Any:
    """A string, or a pair of strings."""
    parts = item if isinstance(item, list | tuple) else (item,)
    if len(parts) not in (1, 2) or not all(isinstance(part, str) for part in parts):
        raise MinibertError(f"text {index} is {item!r:.60}, where a string or a pair of strings is needed")
    if sum(map(len, parts)) > MAX_ROW_CHARACTERS:
        raise MinibertError(f"text {index} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters")
    return parts[0] if len(parts) == 1 else tuple(parts)


def each_text(values: Any) -> Iterator[Any]:
    """As `as_texts`, but an iterator is read no further than its texts are asked for."""
    items: Iterable[Any] = values if isinstance(values, Iterator) else as_list(values, "texts")
    return (as_text(item, index) for index, item in enumerate(items))


def as_texts(values: Any) -> list[Any]:
    return list(each_text(values))


def as_split(texts: Any, labels: Any, known: Labels | None = None) -> Split:
    """A 0/1 table with named columns is matched to the `known` labels by those names, if they have names."""
    split, columns = Split(as_texts(texts), as_list(labels, "labels")), column_names(labels)
    if len(split.texts) != len(split.labels) or not split.texts:
        raise MinibertError(f"there are {len(split.texts):,} texts and {len(split.labels):,} labels")
    if not (columns and known and known.multi_label and is_matrix(split.labels)) or known.matrix and not known.columns:
        return split
    given = set(map(label_key, columns))
    if lacking := [name for name in known.names if label_key(name) not in given]:
        if not given < known.indices.keys():
            raise MinibertError(
                f"the labels' columns are {some(columns)}, but in training they were {some(known.names)}"
            )
        warn(f"the labels have no column for {some(lacking)}, so no row counts as having them")
    return Split(split.texts, [list(itertools.compress(columns, row)) for row in split.labels])


def as_words(item: Any, index: int) -> list[str]:
    words = None if isinstance(item, str | None) or np.isscalar(item) else as_list(item, f"text {index}")
    if words is None or not all(isinstance(word, str) for word in words):
        raise MinibertError(f"text {index} is {item!r:.60}, where a list of words is needed")
    if sum(map(len, words)) + len(words) > MAX_ROW_CHARACTERS:
        raise MinibertError(f"text {index} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters")
    return words


def as_sentences(values: Any) -> list[list[str]]:
    return [as_words(item, index) for index, item in enumerate(as_list(values, "texts"))]


def as_tagged(texts: Any, tags: Any) -> Split:
    sentences, rows = as_sentences(texts), as_list(tags, "tags")
    if len(sentences) != len(rows) or not rows:
        raise MinibertError(f"there are {len(sentences):,} texts and {len(rows):,} lists of tags")
    for index, words in enumerate(sentences):
        row = as_list(rows[index], f"the tags of text {index}")
        rows[index] = row = list(map(_as_tag, row))
        if len(row) != len(words):
            raise MinibertError(f"text {index} has {len(words):,} words and {len(row):,} tags")
        for tag in (tag for tag in row if not isinstance(tag, str | int | None)):
            raise MinibertError(f"text {index} has the tag {tag!r:.60}, where a string or a whole number is needed")
    return Split(sentences, rows)


def _as_tag(tag: Any) -> Any:
    """None for a word that has none. Data made for `transformers` mark it -100."""
    tag = tag.item() if isinstance(tag, np.generic) else tag
    if is_blank(tag) or isinstance(tag, int | float) and tag == -100:
        return None
    return int(tag) if isinstance(tag, float) and tag.is_integer() else tag  # NumPy's, beside a NaN


def column_names(labels: Any) -> list[str] | None:
    """Those of a DataFrame."""
    return [str(name) for name in labels.columns] if hasattr(labels, "columns") else None


def as_columns(given: Any) -> dict[str, list[str]]:
    """For each role, one column's name or several."""
    if not isinstance(given, Mapping) or given.keys() - set(MODEL_ROLES):
        raise MinibertError(f"columns must be a dict with some of the keys {', '.join(MODEL_ROLES)}")
    return {role: [names] if isinstance(names, str) else list(map(str, names)) for role, names in given.items()}


def as_weights(values: Any, rows: int) -> np.ndarray | None:
    if values is None:
        return None
    weights = np.asarray(as_list(values, "sample_weight"))
    if weights.shape != (rows,) or weights.dtype.kind not in "biuf" or not np.isfinite(weights).all():
        raise MinibertError(f"sample_weight must be one finite number for each of the {rows:,} texts")
    if weights.min() < 0 or not weights.any():
        raise MinibertError("sample_weight must have no weight below zero, and at least one above")
    return weights.astype(float)
