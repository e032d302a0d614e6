"""A dataset's train, dev and test splits: the papers' datasets as they split them, or a user's file cut in three."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import MinibertError, check_choice, check_switch, first_line
from . import corpora
from .columns import Columns
from .files import FlagError, check_encoding
from .labels import Labels, labels_of
from .origins import part_of
from .rows import Source, Split, select
from .tables import FORMATS, read_labelled

SPLIT_SEED = 2019
# The keywords of `load_dataset`: those that name columns, with their fields in `Columns`, and those of a `Source`.
COLUMN_KEYWORDS = {"text_column": "text", "pair_column": "pair", "label_column": "label", "columns": "names"}
SOURCE_KEYWORDS = ("format", "encoding", "separator", "quote")


@dataclass(frozen=True)
class Dataset:
    """A dataset's three splits, each (texts, labels)."""

    name: str
    train: Split
    dev: Split
    test: Split
    multi_label: bool
    label_words: dict[str, str]  # for auxiliary sentences, where a label's name is not natural words
    is_subset: bool  # the local copy has fewer rows than the real dataset


@dataclass(frozen=True)
class Entry:
    """A dataset that can be named in place of a file."""

    read: Callable[[bool], corpora.Rows]  # It takes `quiet`.
    rows: int  # in the whole dataset
    classes: int
    # The shares of the official training rows that become a split which the dataset lacks.
    dev: float = 0.0
    test: float = 0.0
    multi_label: bool = False
    label_words: dict[str, str] = field(default_factory=dict)


TREC_WORDS = {
    "ABBR": "abbreviation",
    "DESC": "description",
    "ENTY": "entity",
    "HUM": "human",
    "LOC": "location",
    "NUM": "number",
}
DBPEDIA_WORDS = {name: re.sub(r"(?<=.)(?=[A-Z])", " ", name).lower() for name in corpora.DBPEDIA_CLASSES}
DATASETS = {
    "rt": Entry(corpora.rt, 10_662, 2, dev=853 / 10_662, test=2133 / 10_662),
    "sst2": Entry(corpora.sst2, 70_042, 2),
    "imdb": Entry(corpora.imdb, 50_000, 2, dev=0.1),
    "sst5": Entry(corpora.sst5, 10_744, 5, dev=854 / 8534),
    "trec": Entry(corpora.trec, 5952, 6, dev=546 / 5452, label_words=TREC_WORDS),
    "agnews": Entry(corpora.agnews, 127_600, 4, dev=1 / 12, label_words={"Sci/Tech": "science and technology"}),
    "dbpedia": Entry(corpora.dbpedia, 630_000, 14, dev=1 / 56, label_words=DBPEDIA_WORDS),
    "scaledata": Entry(corpora.scaledata, 5006, 3, dev=0.1, test=0.1),
    "reuters": Entry(corpora.reuters, 10_788, 90, dev=1943 / 7769, multi_label=True),  # the size of DocBERT's dev set
    "aapd": Entry(corpora.aapd, 55_840, 54, multi_label=True),
    "imdb10": Entry(corpora.imdb10, 135_669, 10),
    "yelp2014": Entry(corpora.yelp2014, 1_125_386, 5),
    "demo": Entry(corpora.demo, 200, 4, dev=0.1, test=0.2),
}


def load_dataset(name: str | Path, *, quiet: bool = False, multi_label: bool = False, **reading: Any) -> Dataset:
    """One of the papers' datasets, from `$MINIBERT_DATA/<name>/` or else downloaded. Splits are the same every time.

    Or a file of your own, of which a tenth becomes dev and a fifth test. It is read as the commands read it. Their
    flags are keywords here: `multi_label`; `text_column`, `pair_column`, `label_column` and `columns`, each a name or
    a list of names; and `format`, `encoding`, `separator` and `quote`.
    """
    check_switch("multi_label", multi_label)
    if isinstance(name, str) and name in DATASETS:
        if reading or multi_label:
            keyword = min(reading, default="multi_label")
            raise MinibertError(f"{keyword} is for a file of your own, and not for {name}")
        return _named_dataset(name, quiet)
    if isinstance(name, Path) or (isinstance(name, str) and os.path.exists(name)):
        return _own_dataset(str(name), multi_label, reading)
    raise MinibertError(f"name must be one of {', '.join(DATASETS)}, or a file that exists, not {name!r}")


def _named_dataset(name: str, quiet: bool) -> Dataset:
    entry = DATASETS[name]
    shares = {"train": 0.0, "dev": entry.dev, "test": entry.test}
    splits = {split: Split([], []) for split, share in shares.items() if not share}  # the official ones
    try:
        for split, text, label in entry.read(quiet):
            splits[split].texts.append(text)
            splits[split].labels.append(label)
        splits |= _hold_out(splits["train"], entry)
        train, dev, test = splits["train"], splits["dev"], splits["test"]
    except MinibertError:
        raise
    except (LookupError, ValueError) as error:
        raise MinibertError(f"the files of {name} are not in its original format ({first_line(error)})") from error

    rows = train.labels + dev.labels + test.labels
    classes = len({label for row in rows for label in labels_of(row, entry.multi_label)})
    is_subset = len(rows) < entry.rows
    if classes > entry.classes or (classes < entry.classes and not is_subset):
        raise MinibertError(f"the files of {name} have {classes} classes, but the dataset has {entry.classes}")
    return Dataset(name, train, dev, test, entry.multi_label, dict(entry.label_words), is_subset)


def _hold_out(official: Split, entry: Entry) -> dict[str, Split]:
    """Cut the splits that a dataset lacks from its official training rows."""
    # NumPy has frozen this generator, so the splits are the same in every version.
    shuffled = np.random.RandomState(SPLIT_SEED).permutation(len(official.texts)).tolist()
    # Each label's last row moves to the end, so that a rare label keeps a training row.
    last_rows = {label: row for row in shuffled for label in labels_of(official.labels[row], entry.multi_label)}
    reserved = set(last_rows.values())
    order = sorted(shuffled, key=lambda row: row in reserved)

    test_end = round(entry.test * len(order))
    dev_end = test_end + round(entry.dev * len(order))
    parts = {"test": order[:test_end], "dev": order[test_end:dev_end], "train": order[dev_end:]}
    return {name: select(official, sorted(rows)) for name, rows in parts.items() if rows}


def _own_dataset(path: str, multi_label: bool, reading: dict[str, Any]) -> Dataset:
    source = _source(path, reading)
    multi_label = multi_label or len(source.columns.label) > 1
    try:
        texts, given_labels = read_labelled(source, multi_label)
    except FlagError as error:
        raise MinibertError(f"{error} (load_dataset takes flags as keywords)") from None
    # Encoding and decoding leaves each label in one spelling.
    labels = Labels.discover(given_labels, multi_label)
    encoded, _ = labels.encode(given_labels)
    whole = Split(texts, labels.decode(encoded))
    parts = _cut_in_three(whole, multi_label)
    train, dev, test = (part_of(whole, rows, f"{Path(path).name}'s {name} split") for name, rows in parts.items())
    return Dataset(path, train, dev, test, multi_label, label_words={}, is_subset=False)


def _source(path: str, reading: dict[str, Any]) -> Source:
    """The file that the keywords of `load_dataset` describe."""
    column_names: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    for keyword, value in reading.items():
        if value is None:
            continue
        check_choice("each keyword", keyword, [*COLUMN_KEYWORDS, *SOURCE_KEYWORDS])
        if keyword in COLUMN_KEYWORDS:
            names = tuple(value) if isinstance(value, list | tuple) else (value,)
            if not all(isinstance(name, str) for name in names):
                raise MinibertError(f"{keyword} must be a string, or a list of them, not {value!r}")
            column_names[COLUMN_KEYWORDS[keyword]] = names
        elif isinstance(value, str):
            settings[keyword] = value
        else:
            raise MinibertError(f"{keyword} must be a string, not {value!r}")

    source = Source(path, Columns(**column_names), **settings)
    if source.format is not None:
        check_choice("format", source.format, FORMATS)
    check_encoding(source.encoding)
    if len(source.quote) > 1 or source.separator == "":
        raise MinibertError('quote must be one character, or "" for none, and separator one or more')
    return source


def _cut_in_three(whole: Split, multi_label: bool) -> dict[str, list[int]]:
    """The rows of train, dev and test. A text's side follows from a hash, so that a few more rows change little.

    Copies of a text stay on one side, or test would score what training has learned by heart. Dev and test hold
    each text once, so that their intervals are true. Every label keeps a training row.
    """
    rows_by_hash = defaultdict(list)
    for row, text in enumerate(whole.texts):
        words = " ".join(str(text).casefold().split())
        digest = hashlib.sha256(words.encode(errors="replace")).digest()
        rows_by_hash[digest].append(row)
    groups = [rows_by_hash[digest] for digest in sorted(rows_by_hash)]  # each the rows of one text

    last_groups = {}  # A group goes by its first row.
    for group in groups:
        for row in group:
            for label in labels_of(whole.labels[row], multi_label):
                last_groups[label] = group[0]
    reserved = set(last_groups.values())
    spare = [group[0] for group in groups if group[0] not in reserved]

    tenth = len(groups) // 10
    test = spare[: 2 * tenth]
    dev = spare[2 * tenth : 3 * tenth]
    if not dev:
        raise MinibertError(f"{len(groups)} distinct texts with {len(last_groups)} labels are too few to cut in three")
    held_out = {*test, *dev}
    train = [row for group in groups if group[0] not in held_out for row in group]
    return {"train": train, "dev": dev, "test": test}
