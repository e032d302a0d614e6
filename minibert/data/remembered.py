"""The flags that a model's training file was read with, and whether a later file is to be read with them too.

They are saved among the model's columns, each as a list of strings under the flag's name.
"""

from collections import deque
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..errors import MinibertError, silent
from .columns import Names, shell_flag
from .files import peek, read_lines, suffix_of
from .labels import labels_of
from .numbers import is_number
from .rows import Source
from .tables import read_rows

LAYOUT_FLAGS = ("format", "separator", "quote", "columns")
READING_KEYS = (*LAYOUT_FLAGS, "encoding", "suffix")


def reading_of(source: Source) -> Names:
    """What a model is to remember of this file, beside its columns. It is empty if the file needed no flags."""
    reading = {flag: [value] for flag, value in _flags(source).items()}
    if reading:
        reading["suffix"] = [suffix_of(source.path)]
    return reading


def describe_reading(source: Source) -> str:
    """Such as "--columns label,text --encoding cp1252"."""
    return " ".join(shell_flag(flag, value.replace("\t", "tab") or "none") for flag, value in _flags(source).items())


def as_in_training(source: Source, remembered: Names, given: Collection[str], labels: Collection[str]) -> Source:
    """The source with the training file's flags, where the file fits them and they are not among those `given`.

    `labels` are the model's. Standard input and pipes stay as they are, since they cannot be tried first.
    """
    saved = {key: remembered[key][0] for key in READING_KEYS if remembered.get(key)}
    if not saved or not Path(source.path).is_file():
        return source
    if "encoding" in saved and "encoding" not in given and not _decodes(source):
        encoded = replace(source, encoding=saved["encoding"])
        if _decodes(encoded):
            source = encoded

    layout = {flag: saved[flag] for flag in LAYOUT_FLAGS if flag in saved and flag not in given}
    if not layout or saved.get("suffix") != suffix_of(source.path):
        return source
    laid_out = source
    if names := layout.pop("columns", None):
        laid_out = replace(source, columns=replace(source.columns, names=tuple(names.split(","))))
    laid_out = replace(laid_out, **layout)  # type: ignore[arg-type]
    return laid_out if _fits(laid_out, labels, may_have_header=bool(names)) else source


def _flags(source: Source) -> dict[str, str]:
    """Those that differ from their defaults."""
    flags = {"columns": ",".join(source.columns.names)} if source.columns.names else {}
    for flag in ("format", "separator", "quote", "encoding"):
        if getattr(source, flag) != getattr(Source, flag):
            flags[flag] = getattr(source, flag)
    return flags


def _decodes(source: Source) -> bool:
    try:
        deque(read_lines(source.path, source.encoding), maxlen=0)
    except MinibertError:
        return False
    return True


def _fits(source: Source, labels: Collection[str], may_have_header: bool) -> bool:
    """Whether the first rows can be read so. A header would pass for a row, but for having no label."""
    if may_have_header:
        source = replace(source, columns=replace(source.columns, labelled=True))
    try:
        with silent():
            rows, _ = peek(read_rows(source))
    except MinibertError:
        return False
    if not rows or not may_have_header:
        return bool(rows)
    first, *others = (row.label for row in rows)
    is_known = any(str(label) in labels for label in labels_of(first, multi_label=True))
    return rows[0].line == 1 and (is_known or is_number(first) or first in others)
