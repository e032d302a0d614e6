"""Stand-ins for `nn.Dropout` and `nn.Linear` that compute the same, faster, on a CPU."""

import platform
from typing import Any

import torch
from torch import Tensor, nn

from .batches import round_up


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def trains_faster_with_onednn() -> bool:
    """PyTorch multiplies fp32 matrices with Intel's MKL, which uses AVX-512 only on Intel's processors."""
    cpu = torch.cpu.get_capabilities()
    return has_onednn() and cpu["avx512_f"] and cpu["sse4a"]  # only AMD's processors have SSE4a


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """1 to keep, 0 to drop. PyTorch draws 64 random bits per element; 16 set the rate to within 0.00001."""
    words = torch.empty(round_up(like.numel(), 4) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: like.numel()].view(like.shape)
    threshold = min(round(rate * 2**16), 2**16 - 1) - 2**15
    return torch.ge(draws, threshold, out=torch.empty(like.shape, dtype=like.dtype))


class CheapDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return input
        return (input * dropout_mask(input, self.p)).mul_(1 / (1 - self.p))


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    """x @ weight.T + bias through oneDNN."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, then, [], "none" if then == "gelu" else "")


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:  # type: ignore[override]
        x, weight = ctx.saved_tensors
        return _product(gradient, weight.T), _product(gradient.T, x.T), gradient.sum(0)


class OneDnnLinear(nn.Module):
    """For training in fp32 with AMD's AVX-512. With AVX2 alone, MKL's backward products are the faster."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, x: Tensor) -> Tensor:
        return _OneDnnProduct.apply(x, self.weight, self.bias)


class PackedLinear(nn.Module):
    """For prediction. The weights are laid out for oneDNN once, and a GELU is applied as each result is written."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype, gelu: bool) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), 512)
        self.bias = linear.bias.detach().to(dtype)
        self.then = "gelu" if gelu else "none"

    def forward(self, x: Tensor) -> Tensor:
        return _product(x.to(self.bias.dtype), self.weight, self.bias, self.then)
