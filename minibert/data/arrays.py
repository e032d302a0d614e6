"""What users hand in from Python (lists, NumPy arrays and pandas columns), checked and made into plain lists."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import MinibertError, in_command, some, warn
from .columns import MODEL_ROLES, Names
from .files import MAX_ROW_CHARACTERS, placed
from .labels import Labels, is_blank, is_matrix, label_key, without_column
from .remembered import READING_KEYS
from .rows import Split, Text, Words
from .spans import MarkedText, Unreachable, as_span, checked_spans, is_span

IGNORED_TAG = -100  # Data that were made for `transformers` mark a word with no tag so.

# A corpus is held in memory.
MAX_CHARACTERS = 500_000_000
MAX_DOCUMENTS = 10_000_000


def as_list(values: Any, what: str) -> list[Any]:
    """Any ordered collection as a list of Python values. `what` names it in an error."""
    if values is None:  # scikit-learn's checks look for these words.
        raise MinibertError(f"{what} are needed. Expected array-like (array or non-string sequence), got None")
    is_collection = hasattr(values, "__iter__") or hasattr(values, "__array__")
    if not is_collection or isinstance(values, str | bytes | Mapping | set):
        raise MinibertError(f"{what} must be a list, an array or a column, not a {type(values).__name__}")
    if hasattr(values, "toarray"):  # a sparse matrix
        values = values.toarray()
    if hasattr(values, "isna"):  # pandas would make floats of whole numbers if one is missing.
        values = values.astype(object)
    if hasattr(values, "__array__"):
        return np.asanyarray(values).tolist()
    return list(values)


def as_texts(values: Any) -> list[Text]:
    return list(each_text(values))


def each_text(values: Any) -> Iterator[Text]:
    """Strings, or pairs of strings. An iterator is read no further than its texts are asked for."""
    items = values if isinstance(values, Iterator) else as_list(values, "texts")
    return (_as_text(item, index) for index, item in enumerate(items))


def _as_text(item: Any, index: int) -> Text:
    parts = item if isinstance(item, list | tuple) else [item]
    if len(parts) not in (1, 2) or not all(isinstance(part, str) for part in parts):
        raise MinibertError(f"text {index} is {item!r:.60}, where a string or a pair of strings is needed")
    _check_length(sum(map(len, parts)), index)
    return parts[0] if len(parts) == 1 else (parts[0], parts[1])


def _check_length(characters: int, index: int) -> None:
    if characters > MAX_ROW_CHARACTERS:
        raise MinibertError(f"text {index} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters")


def as_documents(texts: Any) -> list[str]:
    """A corpus as a list. An iterator is read no further than the limits, so one that is too large is never held."""
    documents = []
    characters = 0
    for index, document in enumerate(each_text(texts)):
        if not isinstance(document, str):
            raise MinibertError(f"text {index} is a pair, but a corpus is made of single texts: join the two")
        documents.append(document)
        characters += len(document)
        if characters > MAX_CHARACTERS or len(documents) > MAX_DOCUMENTS:
            raise MinibertError(
                f"the corpus is held in memory, and may have {MAX_CHARACTERS:,} characters in {MAX_DOCUMENTS:,} "
                f"documents at most: use its first {index:,} documents, or a sample"
            )
    return documents


def as_split(texts: Any, labels: Any, known: Labels | None = None) -> Split:
    """Texts and their labels. A 0/1 table with named columns is matched to the `known` labels by name."""
    split = Split(as_texts(texts), as_list(labels, "labels"))
    if len(split.texts) != len(split.labels) or not split.texts:
        raise MinibertError(f"there are {len(split.texts):,} texts and {len(split.labels):,} labels")
    columns = column_names(labels)
    if not (columns and known and known.multi_label and is_matrix(split.labels)):
        return split
    if known.matrix and not known.columns:  # The known labels have no names, so they go by position.
        return split
    if lacking := without_column(known.names, columns):
        given = set(map(label_key, columns))
        if not given < known.indices.keys():  # A table may lack some known labels, or have others too, but not both.
            cause = f"the labels' columns are {some(columns)}"
            raise MinibertError(f"{cause}, but in training they were {some(known.names)}")
        warn(f"the labels have no column for {some(lacking)}, so no row counts as having them")
    named = [list(itertools.compress(columns, row)) for row in split.labels]
    return Split(split.texts, named)


def column_names(labels: Any) -> list[str] | None:
    """The names of a DataFrame's columns, or None for anything else."""
    return [str(name) for name in labels.columns] if hasattr(labels, "columns") else None


def as_words(item: Any, index: int) -> Words:
    """One sentence, as a list of its words."""
    is_scalar = item is None or np.isscalar(item)
    words = [] if is_scalar else as_list(item, f"text {index}")
    if is_scalar or not all(isinstance(word, str) for word in words):
        raise MinibertError(f"text {index} is {item!r:.60}, where a list of words is needed")
    spaces = len(words)
    _check_length(sum(map(len, words)) + spaces, index)
    return words


def as_sentences(values: Any) -> list[Words]:
    return [as_words(item, index) for index, item in enumerate(as_list(values, "texts"))]


def as_tagged(texts: Any, targets: Any) -> Split:
    """Lists of words, each with a list of tags, in which None stands for no tag; or strings, each with its spans."""
    given_texts = as_list(texts, "texts")
    rows = as_list(targets, "tags")
    if len(given_texts) != len(rows) or not rows:
        raise MinibertError(f"there are {len(given_texts):,} texts and {len(rows):,} lists of tags or spans")
    if isinstance(given_texts[0], str):
        return _as_marked_texts(given_texts, rows)
    sentences = as_sentences(given_texts)
    split = Split(sentences, [])
    for index, (words, row) in enumerate(zip(sentences, rows, strict=True)):
        given = as_list(row, f"the tags of text {index}")
        if any(map(is_span, given)):
            raise MinibertError(f"text {index} is a list of words with spans: give a tag for each word, or a string")
        if len(given) != len(words):
            raise MinibertError(f"text {index} has {len(words):,} words and {len(given):,} tags")
        split.labels.append([_as_tag(tag, index) for tag in given])
    return split


def _as_marked_texts(texts: list[Any], rows: list[Any]) -> Split:
    split = Split(texts, [])
    unreachable = Unreachable()
    for index, (text, row) in enumerate(zip(texts, rows, strict=True)):
        if not isinstance(text, str):
            raise MinibertError(f"text {index} is {text!r:.60}, where a string is needed, as text 0 is one")
        _check_length(len(text), index)
        if is_blank(row):
            split.labels.append(MarkedText(text, None))
            continue
        given = as_list(row, f"the spans of text {index}")
        if not all(map(is_span, given)):
            cause = f"text {index} is a string, and so takes a list of spans (start, end, label)"
            raise MinibertError(f"{cause}: for tags, a list of words is needed")
        try:
            spans = checked_spans(text, map(as_span, given))
        except MinibertError as error:
            raise placed(error, f"text {index}") from None
        unreachable.note(index, text, spans)
        split.labels.append(MarkedText(text, spans))
    if not in_command.get():  # A command has named their lines already.
        unreachable.warn("text")
    return split


def _as_tag(tag: object, index: int) -> str | int | None:
    if isinstance(tag, np.generic):
        tag = tag.item()
    if is_blank(tag):
        return None
    if isinstance(tag, float) and tag.is_integer():  # NumPy makes floats of whole numbers beside a NaN.
        tag = int(tag)
    if not isinstance(tag, str | int):
        raise MinibertError(f"text {index} has the tag {tag!r:.60}, where a string or a whole number is needed")
    return None if tag == IGNORED_TAG else tag


def as_columns(given: Any) -> Names:
    """The columns that a model is to remember: for each role, one name or several."""
    if not isinstance(given, Mapping) or given.keys() - {*MODEL_ROLES, *READING_KEYS}:
        raise MinibertError(f"columns must be a dict with some of the keys {', '.join(MODEL_ROLES)}")
    return {role: [names] if isinstance(names, str) else list(map(str, names)) for role, names in given.items()}


def as_weights(values: Any, rows: int) -> np.ndarray | None:
    """scikit-learn's `sample_weight`, as floats [rows]."""
    if values is None:
        return None
    weights = np.asarray(as_list(values, "sample_weight"))
    is_numeric = weights.dtype.kind in "biuf"  # boolean, signed, unsigned or float
    if weights.shape != (rows,) or not is_numeric or not np.isfinite(weights).all():
        raise MinibertError(f"sample_weight must be one finite number for each of the {rows:,} texts")
    if weights.min() < 0 or not weights.any():
        raise MinibertError("sample_weight must have no weight below zero, and at least one above")
    return weights.astype(float)
