"""Knowledge distillation (Hinton, Vinyals and Dean, 2015): a student learns from a teacher's scores.

At a temperature above 1 the scores are softer, and show which wrong labels the teacher finds nearly right.
The student's task is plain classification. Only its objective differs.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.arrays import as_split
from ..data.labels import to_matrix
from ..data.rows import Split
from ..inference import pack
from ..model.batch import send
from ..training.examples import Example
from .classification import Classification, ClassifierOptions, LabelObjective
from .multi_label import BinaryCrossEntropy, MultiLabel
from .single_label import CrossEntropy, SingleLabel
from .tokenized import TokenizedSplit


@dataclass(frozen=True)
class Teacher:
    """What a student gets from its teacher."""

    task: Classification
    scores: np.ndarray  # [rows, labels]
    labelled: int  # The first so many rows have true labels too.
    temperature: float
    head_weights: np.ndarray  # A resumed run knows its teacher by these, since the scores vary with the machine.

    def student_task(
        self, options: ClassifierOptions, texts: Any, labels: Any, kept: None
    ) -> tuple[Classification, Split]:
        task_class = MultiLabel if self.task.labels.multi_label else SingleLabel
        return replace(task_class.of(self.task.labels), thresholds=self.task.thresholds), as_split(texts, labels)

    def student_objective(
        self, task: Classification, train: TokenizedSplit, options: ClassifierOptions
    ) -> LabelObjective:
        objective = SigmoidDistillation if task.labels.multi_label else SoftmaxDistillation
        return objective(task, train, teacher=self).for_training(options)


@dataclass(frozen=True, kw_only=True)
class Distillation(LabelObjective):
    teacher: Teacher

    def example(self, key: int, rng: np.random.Generator) -> Example:
        is_true = to_matrix([self.split.targets.rows[key]], len(self.task.names))[0]
        has_label = key < self.teacher.labelled
        return Example(self.split.inputs.sequences(key), (self.teacher.scores[key], is_true, has_label))

    def loss(self, model: nn.Module, examples: list[Example]) -> Tensor:
        device = next(model.parameters()).device
        batch, windows = pack([example.sequences for example in examples], device)
        logits = model(batch, windows).float()  # [examples, labels]
        columns = zip(*(example.target for example in examples), strict=True)
        taught, is_true, has_label = (send(torch.from_numpy(np.array(each, np.float32)), device) for each in columns)

        temperature = self.teacher.temperature
        softened = self.task.answer(self.logits_behind(taught) / temperature)
        from_teacher = self.cross_entropy(logits / temperature, softened)
        from_labels = self.cross_entropy(logits, is_true)
        # A temperature shrinks the gradient by its square, and the factor makes up for that.
        return (temperature**2 * from_teacher + has_label * from_labels).mean()

    @abstractmethod
    def logits_behind(self, scores: Tensor) -> Tensor: ...

    @abstractmethod
    def cross_entropy(self, logits: Tensor, probabilities: Tensor) -> Tensor: ...  # [examples]

    def arrays(self) -> list[np.ndarray]:
        teacher = self.teacher
        return [*super().arrays(), np.array([teacher.labelled, teacher.temperature]), teacher.head_weights]

    def final_order(self) -> list[Any]:
        return self.teacher.task.labels.classes


@dataclass(frozen=True)
class SoftmaxDistillation(Distillation, CrossEntropy):
    def logits_behind(self, scores: Tensor) -> Tensor:
        return scores.log()

    def cross_entropy(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        return F.cross_entropy(logits, probabilities, reduction="none")


class SigmoidDistillation(Distillation, BinaryCrossEntropy):
    def logits_behind(self, scores: Tensor) -> Tensor:
        return scores.logit(eps=1e-7)

    def cross_entropy(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, probabilities, reduction="none").mean(dim=1)
