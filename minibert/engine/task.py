"""What the training loop needs to be told: a task, and a recipe."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from ..errors import check_count, check_positive
from ..text.sequences import Tokens


class Example(NamedTuple):
    sequences: list[Tokens]  # one, or a document's windows
    target: Any

    @property
    def length(self) -> int:
        return sum(len(tokens.ids) for tokens in self.sequences)


class Task(Protocol):
    size: int  # examples in an epoch
    used_ids: np.ndarray | None  # the word embeddings that can get a gradient; None for all

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        """The keys of one epoch's examples, shuffled."""

    def example(self, key: int, rng: np.random.Generator) -> Example: ...

    def targets(self, examples: list[Example]) -> list[Tensor]:
        """The tensors that `loss` takes after the batch, which holds the examples' sequences and then a filler."""

    def loss(self, model: Any, batch: Any, targets: list[Tensor]) -> Tensor:
        """The sum of the examples' losses."""


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    lr: float
    head_lr: float
    seed: int = 0
    accumulate: int = 1  # batches per update
    patience: int | None = None  # epochs without a better dev score before training stops
    gradient_checkpointing: bool = False
    compile: bool | None = None  # on CUDA. None: if the run is long enough to repay it. False: no graphs either

    def __post_init__(self) -> None:
        check_count("epochs", self.epochs)
        check_count("batch_size", self.batch_size)
        check_positive("lr", self.lr)
        check_positive("head_lr", self.head_lr)
        check_count("seed", self.seed, 0)
        check_count("accumulate", self.accumulate)
        if self.patience is not None:
            check_count("patience", self.patience)

    @property
    def examples_per_update(self) -> int:
        return self.batch_size * self.accumulate
