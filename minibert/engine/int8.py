"""A linear layer in 8-bit integers, for prediction on a CPU."""

import torch
from torch import Tensor, nn


def quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    """Integers [rows, width] and a scale per row [rows, 1]. Per row, so that no text affects another's score."""
    x = x.float()
    scale = torch.maximum(x.amax(dim=1, keepdim=True), -x.amin(dim=1, keepdim=True)).clamp_(min=1e-12) / 127
    return (x * scale.reciprocal()).round_().to(torch.int8), scale


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scale = quantize(linear.weight.detach())
        self.weight, self.weight_scale = weight.T.contiguous(), scale.T  # [inputs, outputs], [1, outputs]
        self.bias = linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:  # x: [tokens, inputs]
        integers, scale = quantize(x)
        y = torch._int_mm(integers, self.weight).float().mul_(scale)
        return torch.addcmul(self.bias, y, self.weight_scale, out=y)
