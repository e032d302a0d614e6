"""Problems of the kinds that users bring. Each is scored on a dev split, which no run trains on or chooses by."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minibert import Classifier, Regressor, Tagger

from ..runner import bert_data
from ..runner.bert_data import Split
from ..runner.samples import dataset

DEV_ROWS = 1000
HEADLINE = 12  # words


@dataclass(frozen=True)
class Problem:
    title: str
    splits: Callable[[], tuple[Split, Split]]  # train and dev
    estimator: type = Classifier
    options: dict[str, Any] = field(default_factory=dict)  # what the data call for, and no rule could choose

    @property
    def has_tf_idf(self) -> bool:
        return self.estimator is not Tagger

    def rows(self, count: int | None) -> tuple[Split, Split]:
        train, dev = self.splits()
        return _drawn(train, count), _drawn(dev, DEV_ROWS)


def _drawn(split: Split, count: int | None) -> Split:
    rows = np.random.RandomState(0).permutation(len(split[0]))[:count]
    return [split[0][row] for row in rows], [split[1][row] for row in rows]


def named(name: str) -> tuple[Split, Split]:
    return dataset(name).train, dataset(name).dev


def of_bert(task: str) -> tuple[Split, Split]:
    splits = bert_data.splits(task)
    return splits["train"], splits["dev"]


def first_words() -> tuple[Split, Split]:
    def cut(texts: list[str], topics: list[Any]) -> Split:
        return [" ".join(text.split()[:HEADLINE]) for text in texts], topics

    train, dev = named("reuters")
    return cut(*train), cut(*dev)


def headlines() -> tuple[Split, Split]:
    """Short texts with many labels, as intents are: the first words of Reuters' stories that have one topic."""

    def single(texts: list[str], topics: list[Any]) -> Split:
        rows = [(text, labels[0]) for text, labels in zip(texts, topics, strict=True) if len(labels) == 1]
        return [text for text, _ in rows], [label for _, label in rows]

    train, dev = first_words()
    return single(*train), single(*dev)


def endings() -> tuple[Split, Split]:
    """Long texts whose label shows only past token 512: a film review, and then a Reuters story's first words."""
    reviews = (words for text in dataset("imdb").train.texts if len(words := text.split()) > 500)

    def joined(texts: list[str], labels: list[str], count: int) -> Split:
        rows = [row for row in zip(texts, labels, strict=True) if row[1] in ("earn", "acq")]
        rows = [row for label in ("earn", "acq") for row in [each for each in rows if each[1] == label][: count // 2]]
        return [" ".join([*next(reviews)[:500], text]) for text, _ in rows], [label for _, label in rows]

    train, dev = headlines()
    return joined(*train, 600), joined(*dev, 100)


PROBLEMS = {
    "rt": Problem("rt, 2 labels", functools.partial(named, "rt")),
    "sst5": Problem("SST-5", functools.partial(named, "sst5")),
    "trec": Problem("TREC, 6 labels", functools.partial(named, "trec")),
    "trec-aa": Problem("TREC under AA", functools.partial(named, "trec"), options={"aux": "aa"}),
    "headlines": Problem("Reuters' first words, many labels", headlines),
    "topics": Problem("Reuters' first words, multi-label", first_words, options={"multi_label": True}),
    "reuters": Problem("Reuters, multi-label", functools.partial(named, "reuters"), options={"multi_label": True}),
    "endings": Problem("Long texts, told by their endings", endings),
    "mrpc": Problem("MRPC, pairs", functools.partial(of_bert, "mrpc")),
    "stsb": Problem("STS-B, numbers", functools.partial(of_bert, "stsb"), Regressor),
    "wnut17": Problem("WNUT-17, tags", functools.partial(of_bert, "wnut17"), Tagger),
}
