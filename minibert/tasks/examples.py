"""A split, served as a run's examples."""

from typing import Any

import numpy as np
from torch import Tensor

from ..training.examples import Example
from .splits import TokenizedSplit
from .task import Task


class LabelledExamples:
    def __init__(self, split: TokenizedSplit, task: Task, kept_together: int = 1) -> None:
        self.split, self.task, self.kept_together = split, task, kept_together
        self.size = task.count_examples(split)
        self.used_ids: np.ndarray | None = split.inputs.used_ids()

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.task.keys(self.split, rng).reshape(-1, self.kept_together)).ravel()

    def example(self, key: int, rng: np.random.Generator) -> Example:
        return self.task.example(self.split, key)

    def loss(self, model: Any, examples: list[Example]) -> Tensor:
        return self.task.loss(model, examples)
