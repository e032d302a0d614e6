"""What a run trains on, and how its examples become the updates that the loop makes."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn

from ..text.sequences import Tokens
from .loop import Passes
from .run import Run


class Example(NamedTuple):
    sequences: list[Tokens]  # one, or a document's windows
    target: Any  # whatever the loss needs

    @property
    def length(self) -> int:
        return sum(len(tokens.ids) for tokens in self.sequences)


class Examples(Protocol):
    """A training set and its loss. Each example is known by a number, its key, and is built when it is needed."""

    @property
    def size(self) -> int:
        """The number of examples in an epoch."""

    @property
    def used_ids(self) -> np.ndarray | None:
        """The word embeddings that can get a gradient, or None for all."""

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        """The keys of one epoch's examples, shuffled."""

    def example(self, key: int, rng: np.random.Generator) -> Example: ...

    def loss(self, model: nn.Module, examples: list[Example]) -> Tensor:
        """The mean of the examples' losses."""


@dataclass
class Updates:
    """The examples of one update after another, in the form that `train_steps` takes.

    An update's random choices are seeded by its number, so a resumed run draws what an unbroken one would have.
    """

    examples: Examples
    size: int  # examples in an update
    epochs: int
    run: Run
    latest_tokens: int = 0  # in the update that was handed out last, over all processes

    @property
    def per_epoch(self) -> int:
        return math.ceil(self.examples.size / self.size)

    @property
    def total(self) -> int:
        return self.per_epoch * self.epochs

    def after(self, done: int) -> Iterator[Passes | None]:
        yield from itertools.repeat(None, done)  # The loop skips these, so they need not be built.
        for epoch in range(done // self.per_epoch, self.epochs):
            keys = self.examples.epoch(np.random.default_rng([self.run.options.seed, 0, epoch]))
            for step, first in enumerate(range(0, len(keys), self.size), start=epoch * self.per_epoch):
                if step >= done:
                    yield self._update(step, keys[first : first + self.size])

    def _update(self, step: int, keys: np.ndarray) -> Passes:
        rng = np.random.default_rng([self.run.options.seed, 1, step])
        examples = [self.examples.example(key, rng) for key in keys.tolist()]
        dropout_seed = int(rng.integers(2**62)) + self.run.processes.rank
        self.run.runtime.seed(dropout_seed)
        self.latest_tokens = sum(example.length for example in examples)
        return self._own_passes(examples)

    def _own_passes(self, examples: list[Example]) -> Passes:
        """This process's share of an update, in passes that fit in memory. Every process makes as many."""
        rank, processes = self.run.processes.rank, self.run.processes.count
        needed = math.ceil(self.latest_tokens / processes / self.run.runtime.tokens_per_pass)
        wanted = max(self.run.options.accumulate, needed)
        possible = math.ceil(len(examples) / processes)
        all_passes = min(wanted, possible) * processes

        # Dealt out like cards, the passes are of equal size, and neighbours in each are of similar length.
        examples = sorted(examples, key=lambda example: -example.length)
        passes = Passes()
        for index in range(rank, all_passes, processes):
            dealt = examples[index::all_passes]
            weight = processes * len(dealt) / len(examples)  # The processes' gradients are averaged, not summed.
            passes.append((weight, dealt or examples[:1]))  # With nothing to do, it runs one example of no weight.
        return passes
