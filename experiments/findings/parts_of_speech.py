"""Which layer holds a word's part of speech? After Tenney, Das and Pavlick (2019)."""

from dataclasses import asdict
from typing import Any

from minibert import Bert

from . import treebank


def measure(bert: Bert, sentences: int | None) -> dict[str, Any]:
    train, test = (treebank.read(split)[:sentences] for split in ("train", "test"))
    words_and_tags = [([each.words for each in part], [each.tags for each in part]) for part in (train, test)]
    return asdict(bert.probe(*words_and_tags[0], test=words_and_tags[1]))
