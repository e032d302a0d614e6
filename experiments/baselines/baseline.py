"""What the six models share: frozen word vectors below, and a loss and a decision above."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .documents import Documents


class Baseline(nn.Module):
    """A subclass gives logits [documents, labels]."""

    vectors: Tensor  # [words, size]
    average: float | None = None  # if set, an average of the weights with this decay is what predicts

    def __init__(self, vectors: Tensor, labels: int, multi_label: bool) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors, persistent=False)
        self.size, self.labels, self.multi_label = vectors.shape[1], labels, multi_label

    def start_at(self, shares: Tensor) -> None:  # shares: [labels] of the texts that have each
        """Most labels are absent from most texts. If the bias does not say so, the layers below saturate to say it."""
        self.get_parameter("classifier.bias").detach()[: self.labels].copy_(shares.logit(eps=1e-4))

    def loss(self, documents: Documents, truth: Tensor) -> Tensor:  # truth: [documents, labels] of 0 and 1
        return (F.binary_cross_entropy_with_logits if self.multi_label else F.cross_entropy)(self(documents), truth)

    def choose(self, documents: Documents) -> Tensor:  # [documents, labels] of bool
        logits = self(documents)
        return logits >= 0 if self.multi_label else F.one_hot(logits.argmax(dim=1), self.labels).to(torch.bool)
