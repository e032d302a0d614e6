"""All that differs between kinds of target. Dev splits, saving, resuming and processes know only this class.

What is written out here suits any task that has one target for a whole text.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ..checkpoint.heads import Head
from ..data.arrays import as_split
from ..data.tables import Split
from ..fast.acceleration import Hints
from ..inference import pack, run_batched
from ..model.batch import send
from ..model.config import Config
from ..model.heads import ClassifierModel, FineTunedModel
from ..runtime import Runtime
from ..text.inputs import InputFormat, Inputs
from ..text.wordpiece import Tokenizer
from ..training.examples import Example
from ..training.resume import Weights
from .metrics import Truth
from .splits import Targets, TokenizedSplit

Target = tuple[Any, Any]  # what is right, and how much it counts


class Task(ABC):
    kind: ClassVar[str]  # as `--task` names it

    # The network.

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """What each column of the logits stands for."""

    @property
    def head(self) -> Head:
        return Head(self.kind, self.names)

    @property
    def questions(self) -> int:
        """How many times the network reads each text. An example's key is row × questions + question."""
        return 1

    @property
    def kept_together(self) -> int:
        """How many neighbours among `keys` stay side by side when an epoch is shuffled."""
        return 1

    def build(self, config: Config, pooling: str) -> FineTunedModel:
        return ClassifierModel(config, len(self.head.outputs), pooling)

    def run(self, network: Any, runtime: Runtime, hints: Hints | None, inputs: Any, rows: list[int]) -> np.ndarray:
        """The network's outputs: [rows × questions, outputs]."""
        documents = (inputs.sequences(row, question) for row in rows for question in range(self.questions))
        return run_batched(network, runtime, hints, documents, lambda fast, *batch: fast(*batch))

    def as_logits(self, outputs: np.ndarray) -> np.ndarray:  # [rows, names]
        return outputs

    @abstractmethod
    def answer(self, outputs: Tensor) -> Tensor:
        """Probabilities, or a number: what an exported graph gives."""

    # The data.

    def as_split(self, texts: Any, targets: Any) -> Split:
        return as_split(texts, targets)

    def tokenize(self, texts: Sequence[Any], form: InputFormat, tokenizer: Tokenizer) -> Inputs:
        return Inputs(texts, form, tokenizer, [])

    @abstractmethod
    def encode(self, targets: Sequence[Any], split: str) -> Targets: ...

    def labels_in(self, true: tuple) -> tuple[int, ...]:
        """A row's labels. Dev gets its share of each, and leaves each a training row."""
        return ()

    def arrays(self) -> list[np.ndarray]:
        """What a resumed run must find unchanged."""
        return [np.array(self.names)]

    # Going on from an earlier head.

    @abstractmethod
    def knows(self, targets: Any) -> bool:
        """Whether these are targets of the kind that it was trained on."""

    def places_of(self, earlier: "Task") -> list[int]:
        """Where each output of the earlier head is in this one."""
        return list(map(self.head.outputs.index, earlier.head.outputs))

    # Training.

    @abstractmethod
    def learn(self, train: TokenizedSplit) -> str:
        """Take from the training rows what the loss needs. Returns a line that describes their targets."""

    def start_head(self, head: nn.Linear) -> None:  # noqa: B027
        """Change a new head's random start."""

    @property
    def head_step(self) -> float:
        """About how far one update may move a new head's logits. Among more rivals, the right one has further to go."""
        return 2 / 3 * math.sqrt(len(self.head.outputs))

    def count_examples(self, split: TokenizedSplit) -> int:
        return len(split.rows) * self.questions

    def keys(self, split: TokenizedSplit, rng: np.random.Generator) -> np.ndarray:
        """One epoch's examples."""
        return (split.rows[:, None] * self.questions + np.arange(self.questions)).ravel()

    def example(self, split: TokenizedSplit, key: int) -> Example:
        row, question = divmod(key, self.questions)
        return Example(split.inputs.sequences(row, question), self._weighted(split, row, question))

    @abstractmethod
    def target(self, true: tuple, question: int) -> Target: ...

    @abstractmethod
    def losses(self, outputs: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        """One for each row of `outputs`, already weighted."""

    def loss(self, model: nn.Module, examples: list[Example]) -> Tensor:
        batch, windows = pack([example.sequences for example in examples], next(model.parameters()).device)
        return self.each_loss(
            model(batch, windows), *zip(*(example.target for example in examples), strict=True)
        ).mean()

    def each_loss(self, outputs: Tensor, right: Any, weights: Any) -> Tensor:
        """`losses`, for targets that are still on the host."""
        tensors = torch.from_numpy(np.array(right)), torch.from_numpy(np.array(weights, dtype=np.float32))
        return self.losses(outputs.float(), *(send(tensor, outputs.device) for tensor in tensors))

    def dev_loss(self, dev: TokenizedSplit, outputs: np.ndarray) -> float:
        """A row with a label that the model lacks has no loss."""
        is_known = np.array([max(self.labels_in(dev.truth[row]), default=0) < len(self.names) for row in dev.rows])
        targets = [
            self._weighted(dev, row, question) for row in dev.rows[is_known] for question in range(self.questions)
        ]
        known_outputs = torch.from_numpy(outputs[is_known.repeat(self.questions)])
        return float(self.each_loss(known_outputs, *zip(*targets, strict=True)).mean()) if targets else 0.0

    def _weighted(self, split: TokenizedSplit, row: int, question: int) -> Target:
        right, weight = self.target(split.truth[row], question)
        return right, weight * split.weights[row]

    # Scores.

    @property
    @abstractmethod
    def usual_metric(self) -> str:
        """What `score` gives."""

    @property
    def loss_metric(self) -> str:
        """The metric that counts rows as the loss does, and so by default chooses the epoch."""
        return self.usual_metric

    @abstractmethod
    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> dict[str, Any]:
        """The metrics, from the logits of one block of rows after another."""

    def warn_of(self, scores: dict[str, Any], truth: Truth) -> None:  # noqa: B027
        """Say so if these scores hide a model that has learned little."""

    def tuned(self, logits: np.ndarray, truth: Truth) -> "Task":
        """With any settings that are chosen on dev."""
        return self

    # Keeping.

    def finish(self, head: nn.Linear, quiet: bool) -> None:  # noqa: B027
        """Once training is over, put the task and its head in the form that is kept. No answer changes."""

    def arrange_as(self, given: "Task", head: nn.Linear) -> None:  # noqa: B027
        """A run that had ended already may have been asked to keep its labels in another order."""

    @property
    def columns(self) -> dict[str, list[str]]:
        """Those of a table that the targets themselves came in."""
        return {}

    def settings(self) -> dict[str, Any]:
        """What a folder must hold of the task, beside its `head`."""
        return {}

    def stored(self, weights: Weights) -> Weights:
        """The network's weights, as a folder holds them."""
        return weights

    def restore(self, head: nn.Linear) -> None:  # noqa: B027
        """Undo `stored`."""
