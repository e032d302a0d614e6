"""Linear layers in 8-bit integers, for prediction on an x86 CPU."""

import torch
from torch import Tensor, nn

POINTWISE = ((1, 1), (0, 0), (1, 1), 1)  # a convolution's stride, padding, dilation and groups
TO_FLOAT = (1.0, 0, torch.float32, "none", (), "")  # an output's scale, zero and type, and no activation


def quantize(x: Tensor, largest: int = 127) -> tuple[Tensor, Tensor]:
    """Integers [rows, width] and a scale per row [rows, 1]. Per row, so that no text affects another's score."""
    x = x.float()
    scale = torch.maximum(x.amax(dim=1, keepdim=True), -x.amin(dim=1, keepdim=True)).clamp_(min=1e-12) / largest
    return (x * scale.reciprocal()).round_().to(torch.int8), scale


def int8_linear(linear: nn.Linear) -> nn.Module:
    if torch.cpu._is_vnni_supported():  # AVX-512 VNNI adds in 32 bits
        return Int8Linear(linear, 127)
    # With AVX-VNNI, oneDNN's convolution may want another layout of the weights for each number of tokens.
    return Int8Linear(linear) if torch.cpu.get_capabilities().get("avx_vnni") else Int8Convolution(linear)


class Int8Linear(nn.Module):
    """AVX2 adds each two products of an unsigned and a signed byte in 16 bits. Weights within ±64 cannot overflow."""

    def __init__(self, linear: nn.Linear, largest: int = 64) -> None:
        super().__init__()
        weight, scale = quantize(linear.weight.detach(), largest)
        scale = scale.flatten()  # [outputs]
        offset = -128 * weight.sum(dim=1) * scale  # takes back the 128 that makes the inputs unsigned
        self.weights = (self.pack(weight, scale), scale, torch.zeros(len(weight), dtype=torch.long), offset)
        self.bias = linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:  # x: [tokens, inputs]
        integers, scale = quantize(x)
        y = self.multiply(integers.view(torch.uint8).add_(128))  # wraps round, so that −127 becomes 1
        return torch.addcmul(self.bias, y, scale, out=y)

    def pack(self, weight: Tensor, scale: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_prepack(weight, None)

    def multiply(self, x: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(x, 1.0, 0, *self.weights, *TO_FLOAT)


class Int8Convolution(Int8Linear):
    """The same sums as a 1×1 convolution over a row of tokens, whose kernel does not copy the weights at every call."""

    def pack(self, weight: Tensor, scale: Tensor) -> Tensor:
        return torch.ops.onednn.qconv_prepack(weight[:, :, None, None], scale, 1.0, 0, *POINTWISE, None)

    def multiply(self, x: Tensor) -> Tensor:
        image = x[None, None].permute(0, 3, 1, 2)  # [1, inputs, 1, tokens]
        return torch.ops.onednn.qconv_pointwise(image, 1.0, 0, *self.weights, *POINTWISE, *TO_FLOAT)[0, :, 0].T
