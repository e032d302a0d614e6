"""The datasets that can be named in place of a file, split as the papers split them."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import MinibertError, check_switch, first_line
from . import corpora
from .labels import labels_of
from .own_files import cut_in_three, read_own
from .tables import Split

SPLIT_SEED = 2019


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
    read: Callable[[bool], corpora.Splits]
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
    if isinstance(name, Path) or isinstance(name, str) and name not in DATASETS and os.path.exists(name):
        rows, multi_label = read_own(str(name), multi_label, reading)
        train, dev, test = cut_in_three(rows, multi_label)
        return Dataset(str(name), train, dev, test, multi_label, {}, is_subset=False)
    if not isinstance(name, str) or name not in DATASETS:
        raise MinibertError(f"name must be one of {', '.join(DATASETS)}, or a file that exists, not {name!r}")
    if reading or multi_label:
        raise MinibertError(f"{min(reading, default='multi_label')} is for a file of your own, and not for {name}")
    return _named(name, quiet)


def _named(name: str, quiet: bool) -> Dataset:
    entry = DATASETS[name]
    try:
        splits = entry.read(quiet)
        source = splits["train"]
        order = np.random.RandomState(SPLIT_SEED).permutation(len(source.texts))  # a generator that NumPy has frozen
        # Each label's last row moves to the end, so that a rare label keeps a training row.
        last_rows = {label: row for row in order for label in labels_of(source.labels[row], entry.multi_label)}
        order = order[np.argsort(np.isin(order, list(last_rows.values())), kind="stable")]
        test, dev, train = np.split(order, np.cumsum([round(share * len(order)) for share in (entry.test, entry.dev)]))
        for part, rows in (("train", train), ("dev", dev), ("test", test)):
            if len(rows):
                splits[part] = Split(*([column[row] for row in np.sort(rows)] for column in source))
        parts = [splits["train"], splits["dev"], splits["test"]]
    except MinibertError:
        raise
    except (LookupError, ValueError) as error:
        raise MinibertError(f"the files of {name} are not in its original format ({first_line(error)})") from error

    classes = len({label for split in parts for row in split.labels for label in labels_of(row, entry.multi_label)})
    is_subset = sum(len(split.texts) for split in parts) < entry.rows
    if classes > entry.classes or classes < entry.classes and not is_subset:
        raise MinibertError(f"the files of {name} have {classes} classes, but the dataset has {entry.classes}")
    return Dataset(name, parts[0], parts[1], parts[2], entry.multi_label, dict(entry.label_words), is_subset)
