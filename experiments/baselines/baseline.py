"""What the six models share: frozen word vectors, a loss and a decision; and a bidirectional recurrent layer."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .documents import Documents, is_real


class Baseline(nn.Module):
    """A subclass's `forward` gives logits [documents, labels], from a last layer that is named `classifier`."""

    vectors: Tensor  # [words, size]
    classifier: nn.Linear
    average_decay: float | None = None  # If set, a moving average of the weights is what predicts.

    def __init__(self, vectors: Tensor, labels: int, multi_label: bool) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors, persistent=False)
        self.size = vectors.shape[1]
        self.labels = labels
        self.multi_label = multi_label

    @torch.no_grad()
    def set_prior_bias(self, shares: Tensor) -> None:  # shares: [labels] of the texts that have each
        """Most labels are absent from most texts. If the bias does not say so, the layers below saturate to say it."""
        self.classifier.bias[: self.labels] = shares.logit(eps=1e-4)

    def loss(self, documents: Documents, truth: Tensor) -> Tensor:  # truth: [documents, labels] of 0 and 1
        logits = self(documents)
        if self.multi_label:
            return F.binary_cross_entropy_with_logits(logits, truth)
        return F.cross_entropy(logits, truth)

    def choose(self, documents: Documents) -> Tensor:  # [documents, labels] of bool
        logits = self(documents)
        if self.multi_label:
            return logits >= 0
        return F.one_hot(logits.argmax(dim=1), self.labels).to(torch.bool)


class Bidirectional(nn.Module):
    """A recurrent layer in both directions, whose backward half starts at each sequence's own end, not in its padding.

    It computes what `bidirectional=True` does on packed sequences, which have no fast kernel on a CPU.
    """

    def __init__(self, kind: type[nn.LSTM | nn.GRU], size: int, hidden: int, weight_drop: float = 0.0) -> None:
        super().__init__()
        self.onward = kind(size, hidden, batch_first=True)
        self.backward = kind(size, hidden, batch_first=True)
        self.weight_drop = weight_drop

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:  # x: [sequences, steps, size]
        backward = _reverse(self._run(self.backward, _reverse(x, lengths)), lengths)
        onward = self._run(self.onward, x)
        return torch.cat([onward, backward], dim=2)  # [sequences, steps, 2 × hidden]

    def _run(self, layer: nn.Module, x: Tensor) -> Tensor:
        # Weight drop (Merity et al., 2018) drops links from one step to the next: the same links at every step.
        recurrent = F.dropout(layer.get_parameter("weight_hh_l0"), self.weight_drop, self.training)
        states, _ = torch.func.functional_call(layer, {"weight_hh_l0": recurrent}, x)
        return states


def _reverse(x: Tensor, lengths: Tensor) -> Tensor:  # x: [sequences, steps, size]
    """Each sequence from its last step to its first, with its padding left where it is."""
    steps = torch.arange(x.shape[1], device=x.device)
    mirrored = torch.where(is_real(lengths, len(steps)), lengths[:, None] - 1 - steps, steps)  # [sequences, steps]
    return x.take_along_dim(mirrored[..., None], dim=1)
