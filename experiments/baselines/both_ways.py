"""A bidirectional recurrent layer whose backward half starts at each sequence's own end, and not in its padding."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .documents import is_real


class BothWays(nn.Module):
    """What `bidirectional=True` computes on packed sequences, which have no fast kernel on a CPU."""

    def __init__(self, kind: type[nn.LSTM | nn.GRU], size: int, hidden: int, weight_drop: float = 0.0) -> None:
        super().__init__()
        self.onward, self.backward = kind(size, hidden, batch_first=True), kind(size, hidden, batch_first=True)
        self.weight_drop = weight_drop

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:  # x: [sequences, steps, size]
        steps = torch.arange(x.shape[1], device=x.device)
        mirror = torch.where(is_real(lengths, len(steps)), lengths[:, None] - 1 - steps, steps)[..., None]
        backward = self._run(self.backward, x.take_along_dim(mirror, dim=1)).take_along_dim(mirror, dim=1)
        return torch.cat([self._run(self.onward, x), backward], dim=2)  # [sequences, steps, 2 × hidden]

    def _run(self, layer: nn.Module, x: Tensor) -> Tensor:
        # Weight drop (Merity et al., 2018) drops links from one step to the next: the same links at every step.
        recurrent = F.dropout(layer.get_parameter("weight_hh_l0"), self.weight_drop, self.training)
        return torch.func.functional_call(layer, {"weight_hh_l0": recurrent}, x)[0]
