"""Does some attention head follow each grammatical relation? After Clark, Khandelwal, Levy and Manning (2019).

A head's answer for a word is the other word that it attends to most. Heads and baselines are chosen on dev.
"""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from minibert import Bert

from . import treebank

RELATIONS = ("det", "case", "obj", "nsubj", "amod", "aux", "nmod:poss", "aux:pass", "compound:prt", "mark")
SENTENCES_AT_A_TIME = 256


def hits(bert: Bert, sentences: list[treebank.Sentence]) -> tuple[dict[str, np.ndarray], dict[str, Counter]]:
    """For each relation, the right answers [direction, layers, heads]; and how often the governor is at each offset."""
    names = [f"layers.{layer}.weights" for layer in range(bert.network.config.layers)]
    right: dict[str, Any] = defaultdict(int)
    offsets: dict[str, Counter] = defaultdict(Counter)
    for start in range(0, len(sentences), SENTENCES_AT_A_TIME):
        some = sentences[start : start + SENTENCES_AT_A_TIME]
        by_layer = bert.activations([sentence.words for sentence in some], names, by="word").values()
        for sentence, *layers in zip(some, *by_layer, strict=True):
            answers = (np.stack(layers) - np.eye(len(sentence.words))).argmax(axis=-1)  # [layers, heads, words]
            for word, (governor, relation) in enumerate(zip(sentence.governors, sentence.relations, strict=True)):
                if relation in RELATIONS:
                    right[relation] += np.stack(
                        [answers[..., word] == governor, answers[..., governor] == word]
                    ).astype(int)
                    offsets[relation][governor - word] += 1
    return right, offsets


def measure(bert: Bert, sentences: int | None) -> dict[str, Any]:
    (dev_right, dev_offsets), (right, offsets) = (
        hits(bert, treebank.read(name)[:sentences]) for name in ("dev", "test")
    )
    found = {}
    for relation in (relation for relation in RELATIONS if relation in dev_right and relation in right):
        best = np.unravel_index(dev_right[relation].argmax(), dev_right[relation].shape)
        [(offset, _)], count = dev_offsets[relation].most_common(1), offsets[relation].total()
        found[relation] = {
            "looks_from": ("dependent", "governor")[best[0]],
            "layer": int(best[1]),
            "head": int(best[2]),
            "accuracy": float(right[relation][best] / count),
            "offset": offset,
            "baseline": offsets[relation][offset] / count,
            "count": count,
        }
    return {"relations": found}
