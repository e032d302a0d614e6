"""How long a cell will take on this machine."""

import contextlib
import functools
import time
import warnings
from dataclasses import replace

import numpy as np

from minibert import Classifier

from ..baselines.neural import Learner
from ..benchmark.rounds import Enough
from ..papers.cells import LINEAR, NEURAL, Cell
from .samples import row_counts, sample

CHARACTERS_PER_TOKEN = 4.4
AUXILIARY_TOKENS = {"none": 0, "aq": 6, "aa": 2, "awa": 6}


def tokens(cell: Cell) -> float:
    """Roughly, the tokens that a cell trains on. One that is only predicted on counts a quarter."""
    if cell.model in LINEAR + NEURAL:
        return 0
    texts, labels = sample(cell, "train")
    aux, rows, epochs = cell.options.get("aux", "none"), row_counts(cell), cell.options["epochs"]
    lengths = np.array([len(text) for text in texts[:: 1 + len(texts) // 5000]]) / CHARACTERS_PER_TOKEN + 2
    if cell.is_post_training:
        return lengths.mean() * sum(rows.values()) * epochs * (2.2 if "nsp" in cell.options["objective"] else 1.1)
    length = (lengths + AUXILIARY_TOKENS[aux]).clip(max=cell.options["max_length"]).mean()
    names = {label for row in labels for label in (row if isinstance(row, list) else [row])}
    pairs = len(names) if aux in ("aa", "awa") else 1
    trained = min(pairs, 1 + cell.options.get("negatives", pairs)) * epochs * rows["train_rows"]
    return length * (trained + pairs * (epochs * rows["dev_rows"] + rows["test_rows"]) / 4)


class Stopwatch:
    """Is told of every step, and raises `Enough` after the last."""

    def __init__(self, warm_up: int, steps: int) -> None:
        self.warm_up, self.steps = warm_up, steps
        self.tokens, self.start, self.tokens_per_second = 0, 0.0, 0.0

    def __call__(self, step: int, tokens: int) -> None:
        self.tokens += tokens
        if step == self.warm_up:
            self.tokens, self.start = 0, time.perf_counter()
        if step == self.warm_up + self.steps:
            self.tokens_per_second = self.tokens / (time.perf_counter() - self.start)
            raise Enough


@functools.cache
def tokens_per_second(model: str, device: str) -> float:
    """From a few real steps; a GPU needs more of them to settle."""
    for watch in (Stopwatch(1, 2), Stopwatch(20, 40)):
        classifier = Classifier(model, epochs=1, dev_share=0, device=device, quiet=True)
        with contextlib.suppress(Enough), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            classifier.fit(["a few words to time a step by " * 4] * 1600, [0, 1] * 800, on_step=watch)
        if watch.tokens_per_second < 5000:
            break
    return watch.tokens_per_second


def seconds_per_text(cell: Cell, device: str) -> float:
    """From a few real steps of a neural baseline."""
    learner = Learner(replace(cell, scale="quick"), device)
    texts, truth = sample(learner.cell, "train")[0][:128], learner.truth("train")
    started = time.perf_counter()
    learner.train_epoch(texts, truth, 0)
    return (time.perf_counter() - started) / len(texts)


def seconds(cell: Cell, device: str) -> float:
    if cell.model in LINEAR:
        return row_counts(cell)["train_rows"] / 1000
    if cell.model in NEURAL:  # if it does not stop early
        return seconds_per_text(cell, device) * row_counts(cell)["train_rows"] * cell.options["epochs"]
    return tokens(cell) / tokens_per_second(cell.model, device)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
