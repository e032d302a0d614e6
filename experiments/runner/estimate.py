"""How long a cell will take on this machine."""

import contextlib
import functools
import time
import timeit
import warnings
from dataclasses import replace

import numpy as np

from minibert import Classifier

from ..baselines.neural import Learner
from ..benchmark.rounds import Enough
from ..papers.cells import LINEAR, NEURAL, Cell
from .samples import row_counts, sample, thinned

CHARACTERS_PER_TOKEN = 4.4
AUXILIARY_TOKENS = {"none": 0, "aq": 6, "aa": 2, "awa": 6}
PREDICTION_COST = 1 / 4  # of a token, where training on it costs 1
LINEAR_ROWS_PER_SECOND = 1000
GPU_TOKENS_PER_SECOND = 5000  # A device that is faster than this needs more steps to settle.


def seconds(cell: Cell, device: str) -> float:
    train_rows = row_counts(cell)["train_rows"]
    if cell.model in LINEAR:
        return train_rows / LINEAR_ROWS_PER_SECOND
    if cell.model in NEURAL:  # Early stopping may make it less.
        return seconds_per_text(cell, device) * train_rows * cell.options["epochs"]
    return tokens(cell) / tokens_per_second(cell.model, device)


def tokens(cell: Cell) -> float:
    """A BERT's work on a cell, roughly, in tokens of training."""
    train = sample(cell, "train")
    rows = row_counts(cell)
    epochs = cell.options["epochs"]
    characters = np.array([len(text) for text in thinned(train.texts, 5000)])
    lengths = characters / CHARACTERS_PER_TOKEN + 2  # with [CLS] and [SEP]
    if cell.is_post_training:
        cost = 2.2 if "nsp" in cell.options["objective"] else 1.1
        return lengths.mean() * sum(rows.values()) * epochs * cost

    aux = cell.options.get("aux", "none")
    length = (lengths + AUXILIARY_TOKENS[aux]).clip(max=cell.options["max_length"]).mean()
    pairs = len(train.label_set()) if aux in ("aa", "awa") else 1  # the sequences of each text
    trained_pairs = min(pairs, 1 + cell.options.get("negatives", pairs))
    trained = trained_pairs * epochs * rows["train_rows"]
    predicted = pairs * (epochs * rows["dev_rows"] + rows["test_rows"])
    return length * (trained + PREDICTION_COST * predicted)


@functools.cache
def tokens_per_second(model: str, device: str) -> float:
    speed = _time_steps(model, device, warm_up=1, steps=2)
    if speed < GPU_TOKENS_PER_SECOND:
        return speed
    return _time_steps(model, device, warm_up=20, steps=40)


def _time_steps(model: str, device: str, warm_up: int, steps: int) -> float:
    """The tokens a second in some real steps of training."""
    ends = []  # of each step
    counts = []

    def on_step(step: int, tokens: int) -> None:
        ends.append(time.perf_counter())
        counts.append(tokens)
        if step == warm_up + steps:
            raise Enough

    classifier = Classifier(model, epochs=1, dev_share=0, device=device, quiet=True)
    with contextlib.suppress(Enough), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        classifier.fit(["a few words to time a step by " * 4] * 1600, [0, 1] * 800, on_step=on_step)
    return sum(counts[warm_up:]) / (ends[-1] - ends[warm_up - 1])


def seconds_per_text(cell: Cell, device: str) -> float:
    """From a few real steps of a neural baseline."""
    learner = Learner(replace(cell, scale="quick"), device)
    train = sample(learner.cell, "train").first(128)
    return timeit.timeit(lambda: learner.train_epoch(train, 0), number=1) / len(train.texts)
