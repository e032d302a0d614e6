"""Does a masked language model prefer grammatical sentences? BLiMP (Warstadt et al., 2020) asks with minimal pairs.

Each of its 67 files has 1,000 pairs of a good sentence and a bad one. A pair is right if the good one has the higher
pseudo-log-likelihood.
"""

import json
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from minibert import Bert, MinibertError
from minibert.evaluation import wilson_interval

from ..runner.records import Record, digest, read_json, write_json
from ..runner.samples import data_folder, read_text
from ..runner.speaking import say

MODELS = ["bert-base-cased", "roberta-base"]
SOURCE = "github.com/alexwarstadt/blimp"
PAIRS_PER_FILE = 50
MERGED = {"s-selection": "argument_structure"}  # Two files name a part of one of the twelve phenomena.
Scores = dict[str, dict[str, float]]  # {method: {sentence: score}}


class Pair(NamedTuple):
    good: str
    bad: str
    phenomenon: str


def measure(args: Namespace) -> Record:
    pairs_per_file = args.sentences or PAIRS_PER_FILE
    files = read_blimp(pairs_per_file)
    pairs = [pair for file in files.values() for pair in file]
    results = {}
    for model in args.models:
        scores = score_files(model, files, args.out / "blimp" / f"{digest(model)}.json")
        results[Path(model).name] = summary(pairs, scores)
    return {"files": len(files), "pairs": len(pairs), "models": results}


def read_blimp(pairs_per_file: int) -> dict[str, list[Pair]]:
    """A random sample of each file. It is the same every time, and a larger sample holds a smaller one."""
    folder = data_folder("blimp")
    names = sorted({path.name.removesuffix(".gz") for path in folder.glob("*.jsonl*")})
    if not names:
        raise MinibertError(f"put BLiMP's .jsonl files, from {SOURCE}, in {folder}, or set MINIBERT_DATA")
    rng = np.random.RandomState(0)
    files = {}
    for name in names:
        lines = read_text("blimp", name, SOURCE).splitlines()
        chosen = rng.permutation(len(lines))[:pairs_per_file]
        files[name] = [as_pair(lines[index]) for index in chosen]
    return files


def as_pair(line: str) -> Pair:
    row = json.loads(line)
    term = row["linguistics_term"]
    return Pair(row["sentence_good"], row["sentence_bad"], MERGED.get(term, term))


def score_files(model: str, files: dict[str, list[Pair]], path: Path) -> Scores:
    """The scores are saved after each file, so that no later run computes a sentence's again."""
    bert = Bert.load(model, device="cpu")
    scores: Scores = read_json(path) if path.exists() else {"original": {}, "word-l2r": {}}
    for name, pairs in files.items():
        sentences = {sentence for pair in pairs for sentence in (pair.good, pair.bad)}
        if new := sorted(sentences - scores["original"].keys()):
            for method, new_scores in score(bert, new).items():
                scores[method] |= new_scores
            write_json(path, scores)
            say(f"{model}: {name}")
    return scores


def score(bert: Bert, sentences: list[str]) -> Scores:
    original = dict(zip(sentences, bert.pseudo_log_likelihood(sentences), strict=True))
    # The two methods mask the same pieces unless a word is split, so the other sentences keep their scores.
    split = [sentence for sentence in sentences if any(piece.startswith("##") for piece in bert.tokenize(sentence))]
    changed = dict(zip(split, bert.pseudo_log_likelihood(split, method="word-l2r"), strict=True))
    return {"original": original, "word-l2r": original | changed}


def summary(pairs: list[Pair], scores: Scores) -> Record:
    phenomena = np.array([pair.phenomenon for pair in pairs])  # [pairs]
    results = {}
    for method, by_sentence in scores.items():
        is_right = np.array([by_sentence[pair.good] > by_sentence[pair.bad] for pair in pairs])  # [pairs]
        by_phenomenon = {name: accuracy(is_right[phenomena == name]) for name in sorted(set(phenomena))}
        results[method] = by_phenomenon | {"all": accuracy(is_right)}
    return results


def accuracy(is_right: np.ndarray) -> Record:
    """With Wilson's 95% interval, which has a width even where every pair is right."""
    low, high = wilson_interval(is_right.sum(), len(is_right))
    return {"pairs": len(is_right), "accuracy": is_right.mean(), "interval": [low, high]}
