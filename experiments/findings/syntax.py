"""What BERT knows of syntax, on the English Web Treebank of Universal Dependencies (Silveira et al., 2014)."""

import itertools
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from minibert import Bert

from ..runner.records import Record
from ..runner.samples import Split, conll_sentences, read_text

RELATIONS = ("det", "case", "obj", "nsubj", "amod", "aux", "nmod:poss", "aux:pass", "compound:prt", "mark")
DIRECTIONS = ("dependent", "governor")  # the word that a head looks from
SENTENCES_AT_A_TIME = 256


class Sentence(NamedTuple):
    words: list[str]
    tags: list[str]
    governors: list[int]  # the position of the word that each depends on; -1 for the root
    relations: list[str]


def read_treebank(split: str, count: int | None) -> list[Sentence]:
    """The first so many sentences, or all."""
    text = read_text("ud_ewt", f"en_ewt-ud-{split}.conllu", "UD_English-EWT")
    sentences = []
    for lines in itertools.islice(conll_sentences(text), count):
        words = [fields for fields in lines if fields[0].isdecimal()]  # The others are comments, or span several words.
        sentence = Sentence(
            words=[fields[1] for fields in words],
            tags=[fields[3] for fields in words],
            governors=[int(fields[6]) - 1 for fields in words],
            relations=[fields[7] for fields in words],
        )
        sentences.append(sentence)
    return sentences


def probe_parts_of_speech(args: Namespace) -> Record:
    """Which layer holds a word's part of speech? After Tenney, Das and Pavlick (2019)."""

    def tagged(split: str) -> Split:
        sentences = read_treebank(split, args.sentences)
        return Split([sentence.words for sentence in sentences], [sentence.tags for sentence in sentences])

    bert = Bert.load(args.model, device="cpu")
    probes = bert.probe(*tagged("train"), test=tagged("test"))
    return {"model": Path(args.model).name, **asdict(probes)}


def find_dependency_heads(args: Namespace) -> Record:
    """Does some attention head follow each grammatical relation? After Clark, Khandelwal, Levy and Manning (2019).

    The baseline guesses that the governor is always at one offset. The head and the offset are chosen on dev.
    """
    bert = Bert.load(args.model, device="cpu")
    dev_hits, dev_offsets = count_hits(bert, read_treebank("dev", args.sentences))
    test_hits, test_offsets = count_hits(bert, read_treebank("test", args.sentences))
    found = {}
    for relation in RELATIONS:
        if relation not in dev_hits or relation not in test_hits:
            continue
        direction, layer, head = np.unravel_index(dev_hits[relation].argmax(), dev_hits[relation].shape)
        [(offset, _)] = dev_offsets[relation].most_common(1)
        total = test_offsets[relation].total()
        found[relation] = {
            "looks_from": DIRECTIONS[direction],
            "layer": int(layer),
            "head": int(head),
            "accuracy": float(test_hits[relation][direction, layer, head] / total),
            "offset": offset,
            "baseline": test_offsets[relation][offset] / total,
            "count": total,
        }
    return {"model": Path(args.model).name, "relations": found}


def count_hits(bert: Bert, sentences: list[Sentence]) -> tuple[dict[str, np.ndarray], dict[str, Counter[int]]]:
    """For each relation, the right answers [directions, layers, heads]; and how often the governor has each offset."""
    hits: dict[str, np.ndarray] = {}
    offsets: dict[str, Counter[int]] = defaultdict(Counter)
    for sentence, answers in zip(sentences, _most_attended(bert, sentences), strict=True):
        for word, (governor, relation) in enumerate(zip(sentence.governors, sentence.relations, strict=True)):
            if relation in RELATIONS:
                is_right = np.stack([answers[..., word] == governor, answers[..., governor] == word])
                hits[relation] = hits.get(relation, 0) + is_right.astype(int)
                offsets[relation][governor - word] += 1
    return hits, offsets


def _most_attended(bert: Bert, sentences: list[Sentence]) -> Iterator[np.ndarray]:
    """For each sentence, [layers, heads, words]: the other word that each word attends to most."""
    names = [f"layers.{layer}.weights" for layer in range(bert.network.config.layers)]
    for start in range(0, len(sentences), SENTENCES_AT_A_TIME):
        texts = [sentence.words for sentence in sentences[start : start + SENTENCES_AT_A_TIME]]
        by_layer = bert.activations(texts, names, by="word").values()
        for layers in zip(*by_layer, strict=True):
            weights = np.stack(layers)  # [layers, heads, words, words]
            others = weights - np.eye(weights.shape[-1])  # A word's weight on itself can no longer win.
            yield others.argmax(axis=-1)
