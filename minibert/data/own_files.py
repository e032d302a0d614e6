"""A user's table of texts and labels, cut into the three splits of a dataset."""

import hashlib
from collections.abc import Mapping
from typing import Any

from ..errors import MinibertError, check_choice
from .columns import Columns
from .files import check_encoding
from .labels import Labels, labels_of
from .rows import Source
from .tables import FORMATS, Split, read_labelled

NAMES = {"text_column": "text", "pair_column": "pair", "label_column": "label", "columns": "names"}
SETTINGS = ("format", "encoding", "separator", "quote")


def read_own(path: str, multi_label: bool, reading: Mapping[str, Any]) -> tuple[Split, bool]:
    """The rows, with each label in one spelling; and whether a text has a list of them."""
    source = _source(path, {name: value for name, value in reading.items() if value is not None})
    multi_label = multi_label or len(source.columns.label) > 1
    try:
        texts, labels = read_labelled(source, multi_label)
    except MinibertError as error:
        raise MinibertError(f"{error}" + " (load_dataset takes flags as keywords)" * (" --" in str(error))) from None
    known = Labels.discover(labels, multi_label)
    return Split(texts, known.decode(known.encode(labels)[0])), multi_label


def cut_in_three(rows: Split, multi_label: bool) -> list[Split]:
    """Train, dev and test. A text's place follows from its words, so that a few more rows change little.

    Copies of a text stay on one side, or test would score what training has learned by heart. Dev and test hold
    each text once, so that their intervals are true. Every label keeps a training row.
    """
    copies: dict[bytes, list[tuple]] = {}
    for text, label in zip(*rows, strict=True):
        words = " ".join(str(text).casefold().split())
        copies.setdefault(hashlib.sha256(words.encode(errors="replace")).digest(), []).append((text, label))
    keys = sorted(copies)
    last_keys = {label: key for key in keys for _, row in copies[key] for label in labels_of(row, multi_label)}
    needed, tenth = set(last_keys.values()), len(keys) // 10
    spare = [key for key in keys if key not in needed]
    test, dev = spare[: 2 * tenth], spare[2 * tenth : 3 * tenth]
    if not dev:
        raise MinibertError(f"{len(keys)} distinct texts with {len(last_keys)} labels are too few to cut in three")
    held_out = {*test, *dev}
    train = [row for key in keys if key not in held_out for row in copies[key]]
    parts = (train, [copies[key][0] for key in dev], [copies[key][0] for key in test])
    return [Split(*map(list, zip(*part, strict=True))) for part in parts]


def _source(path: str, reading: dict[str, Any]) -> Source:
    names: dict[str, Any] = {}
    for keyword, value in reading.items():
        check_choice("each keyword", keyword, [*NAMES, *SETTINGS])
        listed = tuple(value) if keyword in NAMES and isinstance(value, list | tuple) else (value,)
        if not all(isinstance(each, str) for each in listed):
            raise MinibertError(
                f"{keyword} must be a string{', or a list of them' * (keyword in NAMES)}, not {value!r}"
            )
        if keyword in NAMES:
            names[NAMES[keyword]] = listed
    settings = {keyword: reading[keyword] for keyword in SETTINGS if keyword in reading}
    check_choice("format", settings.get("format", "csv"), FORMATS)
    check_encoding(settings.get("encoding", "utf-8"))
    if len(settings.get("quote", "")) > 1 or settings.get("separator") == "":
        raise MinibertError('quote must be one character, or "" for none, and separator one or more')
    return Source(path, Columns(**names, labelled=True), **settings)
