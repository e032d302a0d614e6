"""What a run trains on, and how one update's examples are shared out among processes and passes."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from ..text.sequences import Tokens
from .loop import Passes
from .processes import Processes


class Example(NamedTuple):
    sequences: list[Tokens]  # one, or a document's windows
    target: Any

    @property
    def length(self) -> int:
        return sum(len(tokens.ids) for tokens in self.sequences)


class Examples(Protocol):
    size: int  # examples in an epoch
    used_ids: np.ndarray | None  # the word embeddings that can get a gradient; None for all

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        """The keys of one epoch's examples, shuffled."""

    def example(self, key: int, rng: np.random.Generator) -> Example: ...

    def loss(self, model: Any, examples: list[Example]) -> Tensor:
        """The mean of the examples' losses."""


def share_out(examples: list[Example], processes: Processes, min_passes: int, tokens_per_pass: int) -> Passes:
    """This process's part of an update, as passes that fit in memory. Every process makes as many."""
    examples = sorted(examples, key=lambda example: -example.length)  # attention groups similar neighbours
    tokens = sum(example.length for example in examples)
    passes = max(min_passes, math.ceil(tokens / processes.count / tokens_per_pass))
    count = min(passes, math.ceil(len(examples) / processes.count)) * processes.count
    parts = [examples[index::count] for index in range(processes.rank, count, processes.count)]
    # The processes' gradients are averaged, hence the factor. One with nothing to do runs an example of no weight.
    return Passes((processes.count * len(part) / len(examples), part or examples[:1]) for part in parts)
