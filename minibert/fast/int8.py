"""Linear layers in 8-bit integers, for prediction on an x86 CPU."""

import torch
from torch import Tensor, nn


def quantize(x: Tensor, largest: int = 127) -> tuple[Tensor, Tensor]:
    """Integers [rows, width] and a scale per row [rows, 1]. Per row, so that no text affects another's score."""
    x = x.float()
    scale = torch.maximum(x.amax(dim=1, keepdim=True), -x.amin(dim=1, keepdim=True)).clamp_(min=1e-12) / largest
    return (x * scale.reciprocal()).round_().to(torch.int8), scale


def int8_linear(linear: nn.Linear) -> nn.Module:
    # Without AVX-512 VNNI, `torch._int_mm` is a plain loop, many times slower than fp32.
    return VnniLinear(linear) if torch.cpu._is_vnni_supported() else Avx2Linear(linear)


class VnniLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scale = quantize(linear.weight.detach())
        self.weight, self.weight_scale = weight.T.contiguous(), scale.T  # [inputs, outputs], [1, outputs]
        self.bias = linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:  # x: [tokens, inputs]
        integers, scale = quantize(x)
        y = torch._int_mm(integers, self.weight).float().mul_(scale)
        return torch.addcmul(self.bias, y, self.weight_scale, out=y)


class Avx2Linear(nn.Module):
    """AVX2 adds each two products of an unsigned and a signed byte in 16 bits. Weights within ±64 cannot overflow."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scale = quantize(linear.weight.detach(), 64)
        self.weight, self.weight_scale = torch.ops.onednn.qlinear_prepack(weight, None), scale.flatten()  # [outputs]
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.offset = -128 * weight.sum(dim=1) * self.weight_scale  # takes back the 128 that makes the inputs unsigned
        self.bias = linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:  # x: [tokens, inputs]
        integers, scale = quantize(x)
        unsigned = integers.view(torch.uint8).add_(128)  # wraps round, so that −127 becomes 1
        weights = (self.weight, self.weight_scale, self.zero_points, self.offset)
        y = torch.ops.onednn.qlinear_pointwise(unsigned, 1.0, 0, *weights, 1.0, 0, torch.float32, "none", [], "")
        return torch.addcmul(self.bias, y, scale, out=y)
