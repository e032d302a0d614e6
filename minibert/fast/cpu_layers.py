"""Dropout and linear layers that compute the same as PyTorch's, faster, on a CPU."""

import functools
import platform
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

FEW_ROWS = 256


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def has_avx512() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_f"))


def is_amd() -> bool:
    return bool(torch.cpu.get_capabilities().get("sse4a"))  # no one else has SSE4a


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """1 to keep, 0 to drop. PyTorch draws 64 random bits per element; 16 set the rate to within 0.00001."""
    words = torch.empty(round_up(like.numel(), 4) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: like.numel()].view(like.shape)
    threshold = min(round(rate * 2**16), 2**16 - 1) - 2**15
    return torch.ge(draws, threshold, out=torch.empty(like.shape, dtype=like.dtype))


def cheap_dropout(module: nn.Module, x: Tensor) -> Tensor:
    if type(module) is not nn.Dropout or not module.training or not 0 < module.p < 1:
        return type(module).forward(module, x)
    return (x * dropout_mask(x, module.p)).mul_(1 / (1 - module.p))


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    """x @ weight.T + bias through oneDNN."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, then, [], "none" if then == "gelu" else "")


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:  # type: ignore[override]
        x, weight = ctx.saved_tensors
        # A loss that holds a gradient is differentiated twice, and oneDNN's product has no derivative.
        product: Any = nn.functional.linear if torch.is_grad_enabled() else _product
        return product(gradient, weight.T), product(gradient.T, x.T) if weight.requires_grad else None, gradient.sum(0)


def onednn_linear(linear: nn.Linear, x: Tensor) -> Tensor:
    """For training in fp32."""
    return _OneDnnProduct.apply(x, linear.weight, linear.bias)


class PackedLinear(nn.Module):
    """For prediction. The weights are laid out for oneDNN once, and a GELU is applied as each result is written."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype, then: str = "none") -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), 512)
        self.bias = linear.bias.detach().to(dtype)
        self.then = then

    def forward(self, x: Tensor) -> Tensor:
        return _product(x.to(self.bias.dtype), self.weight, self.bias, self.then)


class PackedForFewRows(nn.Module):
    """For prediction without AVX-512, where oneDNN is the slower, unless reading the weights is most of the work."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.plain = linear

    @functools.cached_property
    def packed(self) -> Callable[[Tensor], Tensor]:
        return PackedLinear(self.plain, torch.float32).forward

    def forward(self, x: Tensor) -> Tensor:  # x: [tokens, inputs]
        return self.packed(x) if len(x) <= FEW_ROWS else self.plain.forward(x)
