"""A task is all that differs between kinds of target. The fit and the trainer never ask which kind they have.

A `Task` is a frozen value that is saved with the model: its outputs, how targets are encoded, how logits become
answers, and its metrics. Its `Objective` is what only training needs: the examples, and their loss.
What is written out here suits any task that has one target for a whole text. `regression.py` is the shortest example.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..checkpoint.config import Head
from ..data.arrays import as_split, as_texts
from ..data.rows import Split
from ..errors import MinibertError, some
from ..fast.acceleration import Hints
from ..inference import pack, run_batched
from ..model.batch import send
from ..model.config import Config
from ..model.heads import ClassifierModel, FineTunedModel
from ..runtime import Runtime
from ..text.inputs import InputFormat, Inputs
from ..text.tokenizer import Tokenizer
from ..training.examples import Example
from ..training.state import Weights
from .tokenized import Targets, TokenizedSplit, Truth

Scores = dict[str, Any]  # by the metric's name: numbers, and tables such as the confusion matrix
MIN_ROWS_FOR_ADVICE = 10  # On fewer, a good model may look like a poor one.
Trial = Callable[[], tuple[np.ndarray, Truth]]  # runs a trained head on some new rows, and gives its logits
AnyTask = TypeVar("AnyTask", bound="Task")


class UnsuitableHead(MinibertError):
    """A checkpoint is sound, but its head is not one that this task can use."""


class Vectors(NamedTuple):
    """What a network without its head gives for some rows, with all that is needed to train the head on that."""

    inputs: np.ndarray  # [vectors, hidden]
    targets: np.ndarray
    weights: np.ndarray
    groups: np.ndarray  # [vectors] Those with the same number have like targets.


@dataclass(frozen=True)
class Task(ABC):
    kind: ClassVar[str]  # its name in `kinds.py`, and after `--task`
    error_metrics: ClassVar[tuple[str, ...]] = ()  # those of its metrics that are better when lower
    unlikeness: ClassVar[str] = "the rows have none of them"  # why its labels are dropped, unless `resembles`
    answer_name: ClassVar[str] = "scores"  # of an exported graph's output
    script: ClassVar[str] = "texts"  # the file in export/script that serves it
    is_per_token: ClassVar[bool] = False  # whether the network has outputs for each token, and not for each text
    has_output_per_label: ClassVar[bool] = False  # If so, its rows are summarised, so that its head can be updated.

    # Its outputs.

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """What each column of the logits stands for."""

    @property
    def head(self) -> Head:
        """The outputs of the network's last layer, which is its `classifier`."""
        return Head(self.kind, self.names)

    def build(self, config: Config, pooling: str) -> FineTunedModel:
        return ClassifierModel(config, len(self.head.outputs), pooling)

    # Its texts and targets.

    def as_split(self, texts: Any, labels: Any) -> Split:
        """What a user hands in, checked, and as plain lists."""
        return as_split(texts, labels)

    def tokenize(self, texts: Sequence[Any], form: InputFormat, tokenizer: Tokenizer) -> Inputs:
        return Inputs(texts, form, tokenizer, [])

    @abstractmethod
    def encode(self, labels: Sequence[Any], split: str) -> Targets:
        """Each row's target as a tuple of numbers. `split` names the rows in messages."""

    def labels_in(self, target: tuple) -> tuple[int, ...]:
        """The labels by which the dev split is stratified. A task without labels has none."""
        return ()

    @abstractmethod
    def objective(self, split: TokenizedSplit) -> "Objective":
        """Its loss on these rows."""

    # From logits to answers.

    def run(
        self, network: FineTunedModel, runtime: Runtime, hints: Hints | None, inputs: Inputs, rows: list[int]
    ) -> np.ndarray:
        """The network's outputs for some rows: [rows, outputs]."""
        documents = map(inputs.sequences, rows)
        return run_batched(network, runtime, hints, documents, lambda fast, batch, windows: fast(batch, windows))

    def as_logits(self, outputs: np.ndarray) -> np.ndarray:  # [rows, names]
        return outputs

    @abstractmethod
    def answer(self, logits: Tensor) -> Tensor:
        """Probabilities, or numbers."""

    # Its metrics.

    @property
    @abstractmethod
    def usual_metric(self) -> str:
        """The one that `score` gives."""

    @abstractmethod
    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> Scores:
        """The metrics and the number of "rows", from the logits of one block of rows after another."""

    def worth_in_rows(self, truth: Truth) -> int:
        """How many rows of the usual size would say as much of a model as these do."""
        return len(truth.rows)

    def advise(self, scores: Scores, truth: Truth) -> None:
        if self.worth_in_rows(truth) >= MIN_ROWS_FOR_ADVICE:
            self.warn_if_poor(scores, truth)

    def warn_if_poor(self, scores: Scores, truth: Truth) -> None:  # noqa: B027
        """Say so if these scores hide a model that has learned little."""

    # A warm start from its head.

    def resembles(self, labels: Any) -> bool:
        """Whether these are targets like those that it was trained on, so that its head is worth keeping."""
        return False

    def reaching(self, trial: Trial) -> "Task":
        """For rows that do not resemble its own: a task that they do resemble, if the head knows their like."""
        return self

    def is_unrelated(self, logits: np.ndarray, truth: Truth, own_score: float) -> bool:
        """Whether its `logits` for rows that resemble its own show that the likeness is only one of names."""
        return False

    def describe_dropped(self, model: str) -> str:
        """What a user loses with the head of that model."""
        return f"the labels of {model} ({some(self.names)})"

    def describe_kept(self) -> str:
        """Words that go on from "its head is kept"."""
        return f", with all its {len(self.names):,} labels" if len(self.names) > 1 else ""

    def places_of(self, earlier: "Task") -> list[int]:
        """Where each output of an earlier task's head is in this one's."""
        return [self.head.outputs.index(name) for name in earlier.head.outputs]

    def new_outputs(self, earlier: "Task") -> list[int]:
        """The places of those of its outputs that an earlier task's head lacks."""
        kept = set(self.places_of(earlier))
        return [place for place in range(len(self.head.outputs)) if place not in kept]

    def kept_labels(self, earlier: "Task") -> list[int]:
        """Where each label of an earlier task is among this one's `names`. A task without labels has none."""
        return []

    def neglected_range(self, earlier: "Task", truth: Truth) -> list[str]:
        """For a task without labels: the parts of an earlier task's range that these rows leave out, in words."""
        return []

    def unknown_labels(self, is_absent: np.ndarray, labels: Any) -> list[int]:
        """Those of the labels that are absent from an update's rows, and that the rows may yet have."""
        return []

    def is_known(self, targets: np.ndarray, earlier: np.ndarray, is_absent: np.ndarray, labels: Any) -> np.ndarray:
        """Which targets of an update hold, given that its rows say nothing of the labels that are absent from them.

        `earlier` has the kept head's answers for the same texts or words, and `labels` are as the user gave them.
        """
        return np.ones(len(targets), dtype=bool)

    @property
    def implied_options(self) -> dict[str, object]:
        """The options that its outputs depend on, and that cannot change while its head is kept."""
        return {}

    # Its folder.

    @property
    def label_columns(self) -> dict[str, list[str]]:
        """The columns of a table that the targets themselves came in, by role."""
        return {}

    def settings(self) -> dict[str, Any]:
        """What a folder must hold of the task, beside its `head`."""
        return {}

    def weights_to_save(self, weights: Weights) -> Weights:
        return weights

    def after_loading(self, head: nn.Linear) -> None:  # noqa: B027
        """Turn the head that `weights_to_save` gave back into the one that the network runs."""

    # Its export.

    def as_served(self) -> "Task":
        """The task as `predict` runs it."""
        return self

    def as_texts(self, texts: Any) -> list:
        """Texts without targets, checked."""
        return as_texts(texts)

    def auxiliary_ids(self, form: InputFormat, tokenizer: Tokenizer) -> list[list[int]]:
        """The pieces of the auxiliary sentence of each reading of a text."""
        return form.auxiliary_ids(tokenizer, [])

    def graph_output(self, outputs: Tensor) -> Tensor:
        """The function that an exported graph ends in."""
        return self.answer(outputs)

    @property
    def answer_scale(self) -> float:
        """The usual size of an answer, against which an export's error is measured."""
        return 1.0

    def serving_settings(self) -> dict[str, object]:
        """What the script must know to turn the graph's output into answers."""
        return {"task": self.kind, "labels": self.names, "thresholds": None}


@dataclass(frozen=True)
class Objective(ABC, Generic[AnyTask]):
    """A task's loss on one split, whose rows it serves to the trainer as `Examples`. An example's key is its row."""

    task: AnyTask
    split: TokenizedSplit

    # Before training.

    def for_training(self, options: Any) -> "Objective[AnyTask]":
        """A copy that has what the loss needs of the options and of the training rows, such as class weights."""
        return self

    @abstractmethod
    def describe(self) -> str:
        """One line about the targets, for the summary before training."""

    def initial_bias(self) -> Tensor | None:
        """The bias with which a new head starts, if not zero."""
        return None

    @property
    def head_step(self) -> float:
        """About how far one update may move a new head's logits. Among more rivals, the right one has further to go."""
        return 2 / 3 * math.sqrt(len(self.task.head.outputs))

    def arrays(self) -> list[np.ndarray]:
        """What a resumed run must find unchanged, beside the rows."""
        return [np.array(self.task.names)]

    # The examples.

    @property
    def size(self) -> int:
        return len(self.split.indices)

    @property
    def rows_per_example(self) -> int:
        """How many rows of the usual size have as many targets as one example. A batch is that much smaller."""
        return 1

    @property
    def used_ids(self) -> np.ndarray | None:
        return self.split.inputs.used_ids()

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.split.indices)

    def example(self, key: int, rng: np.random.Generator) -> Example:
        return Example(self.split.inputs.sequences(key), self._weighted_target(self.split, key))

    # The loss.

    @abstractmethod
    def target(self, encoded: tuple) -> tuple[Any, Any]:
        """From a row's encoded target: the target as the loss takes it, and how much that counts."""

    @abstractmethod
    def row_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """One loss for each row of `outputs`, already weighted."""

    def loss(self, model: nn.Module, examples: list[Example]) -> Tensor:
        device = next(model.parameters()).device
        batch, windows = pack([example.sequences for example in examples], device)
        outputs = model(batch, windows)  # [examples, outputs]
        targets, weights = zip(*(example.target for example in examples), strict=True)
        return self.row_losses_from_host(outputs, targets, weights).mean()

    def targets_of(self, split: TokenizedSplit) -> tuple[np.ndarray, np.ndarray]:
        """The targets and the weights of all the outputs that the task's `run` gives for these rows."""
        targets, weights = zip(*(self._weighted_target(split, row) for row in split.indices), strict=True)
        return np.array(targets), np.array(weights)

    def row_losses_from_host(
        self, outputs: Tensor, targets: Sequence | np.ndarray, weights: Sequence | np.ndarray
    ) -> Tensor:
        """`row_losses`, for targets that are still on the host."""
        target_tensor = send(torch.from_numpy(np.array(targets)), outputs.device)
        if not target_tensor.is_floating_point():  # On Windows NumPy 1 gives int32, which PyTorch's losses refuse.
            target_tensor = target_tensor.long()
        weight_tensor = send(torch.from_numpy(np.array(weights, dtype=np.float32)), outputs.device)
        return self.row_losses(outputs.float(), target_tensor, weight_tensor)

    # An update that trains the head alone.

    @property
    def update_weight(self) -> float:
        """What the rows count, where all that is rehearsed counts 1."""
        return 0.5

    def for_update(self, earlier: AnyTask) -> "Objective[AnyTask]":
        """A copy whose task suits such an update of the `earlier` one's head."""
        return self

    def vectors(self, headless: FineTunedModel, runtime: Runtime, unknown: list[int]) -> Vectors:
        """One for each text, or each word. The `unknown` labels get no weight."""
        inputs = self.task.run(headless, runtime, None, self.split.inputs, self.split.indices.tolist())
        targets, weights = self.targets_of(self.split)
        weights[..., unknown] = 0
        _, groups = np.unique(targets.round(), axis=0, return_inverse=True)
        return Vectors(inputs, targets, weights, groups.ravel())

    def as_targets(self, outputs: Tensor) -> Tensor:
        """The soft targets with which the loss holds a head to these outputs."""
        return self.task.answer(outputs)

    def as_rehearsed(self, outputs: Tensor, new_outputs: list[int]) -> Tensor:
        """The head's outputs, as they are held to those of the earlier head, which lacked the `new_outputs`."""
        return outputs

    # Validation.

    @property
    def metric(self) -> str:
        """The metric that counts rows as the loss does, and so by default chooses the epoch."""
        return self.task.usual_metric

    def dev_truth(self, dev: TokenizedSplit) -> Truth:
        return dev.truth()

    def dev_loss(self, dev: TokenizedSplit, outputs: np.ndarray) -> float:
        has_loss = self._has_known_labels(dev)
        if not has_loss.any():
            return 0.0
        targets, weights = self.targets_of(dev.only(has_loss))
        return float(self.row_losses_from_host(torch.from_numpy(outputs[has_loss]), targets, weights).mean())

    def tuned_task(self, dev_logits: np.ndarray, truth: Truth) -> AnyTask:
        """The task, with any settings that are chosen on dev."""
        return self.task

    # After training.

    def final_task(self, task: AnyTask, head: nn.Linear, quiet: bool) -> AnyTask:
        """A trained task in the form that is handed over. `head` is changed to match, so that no answer changes."""
        return task

    def _weighted_target(self, split: TokenizedSplit, row: int) -> tuple[Any, Any]:
        target, weight = self.target(split.targets.rows[row])
        return target, weight * split.weights[row]

    def _has_known_labels(self, split: TokenizedSplit) -> np.ndarray:  # [rows]
        """A row with a label that the model lacks has no loss."""
        highest = [max(self.task.labels_in(target), default=0) for target in split.truth().rows]
        return np.array(highest) < len(self.task.names)
