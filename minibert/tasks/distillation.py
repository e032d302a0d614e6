"""Learning from a teacher's scores (Hinton, Vinyals and Dean, 2015), and from the true labels where there are any.

At a temperature above 1 the scores are softer, and show which wrong labels the teacher finds nearly right.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.labels import to_matrix
from ..inference import pack
from ..model.batch import send
from ..training.examples import Example
from .classification import Classification
from .multi_label import MultiLabel
from .single_label import SingleLabel
from .splits import TokenizedSplit


@dataclass
class Lessons:
    scores: np.ndarray  # [rows, labels] the teacher's
    labelled: int  # the first so many rows have true labels
    temperature: float
    teacher: np.ndarray  # its head's weights, by which a resumed run knows it; its scores vary with the machine


class Distilling(Classification):
    """How a student trains. The two classes at the end add the loss, and how it answers."""

    lessons: Lessons

    def example(self, split: TokenizedSplit, key: int) -> Example:
        true = to_matrix([split.truth[key]], len(self.names))[0]
        target = self.lessons.scores[key], true, key < self.lessons.labelled
        return Example(split.inputs.sequences(key), target)

    def loss(self, model: torch.nn.Module, examples: list[Example]) -> Tensor:
        device, heat = next(model.parameters()).device, self.lessons.temperature
        logits = model(*pack([example.sequences for example in examples], device)).float()  # [examples, labels]
        columns = zip(*(example.target for example in examples), strict=True)
        taught, true, has_label = (send(torch.from_numpy(np.array(each, np.float32)), device) for each in columns)
        # Gradients at a temperature are smaller by its square.
        from_teacher = heat**2 * self.cross_entropy(logits / heat, self.soften(taught, heat))
        return (from_teacher + has_label * self.cross_entropy(logits, true)).mean()

    @abstractmethod
    def soften(self, scores: Tensor, temperature: float) -> Tensor: ...

    @abstractmethod
    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor: ...  # [examples]

    def arrays(self) -> list[np.ndarray]:
        return [*super().arrays(), np.array([self.lessons.labelled, self.lessons.temperature]), self.lessons.teacher]


class SingleLabelStudent(Distilling, SingleLabel):
    def soften(self, scores: Tensor, temperature: float) -> Tensor:
        return (scores.log() / temperature).softmax(dim=1)

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(logits, targets, reduction="none")


class MultiLabelStudent(Distilling, MultiLabel):
    def soften(self, scores: Tensor, temperature: float) -> Tensor:
        return (scores.logit(eps=1e-7) / temperature).sigmoid()

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(dim=1)
