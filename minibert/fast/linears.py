"""The choice of what does a layer's matrix products. Each rests on a private operator, so each is tried first."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import first_line, warn
from ..model import Layer
from ..runtime import Runtime
from .cpu_layers import PackedForFewRows, PackedLinear, has_avx512, has_onednn, is_amd, onednn_linear
from .int8 import int8_linear

Product = Callable[[nn.Linear, Tensor], Tensor]


class HalfLinear(nn.Module):
    """Keeps its weights in half precision, where autocast would convert them at every call."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight.detach().to(dtype), linear.bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.to(self.weight.dtype), self.weight, self.bias)


@functools.cache
def for_training(runtime: Runtime) -> Product | None:
    """PyTorch multiplies fp32 matrices with Intel's MKL, which uses AVX-512 only on Intel's processors."""
    is_wanted = runtime.is_cpu and runtime.dtype == torch.float32 and has_onednn() and is_amd() and has_avx512()
    return onednn_linear if is_wanted and _agrees("oneDNN's product", onednn_linear, 1e-5) else None


def builds_kernels(runtime: Runtime) -> bool:
    """Whether oneDNN's kernel for each new number of tokens is slow to build. With AVX2 it takes a millisecond."""
    return runtime.is_cpu and (runtime.dtype != torch.float32 or has_avx512())


def pack(layer: Layer, runtime: Runtime) -> None:
    """Replace the linear layers of a twin, for prediction."""
    if not (make := _for_prediction(runtime)):
        return
    step = layer.feed_forward
    if builds_kernels(runtime) and _can_pack(runtime) and _is_gelu(step):  # otherwise a fused GELU is the slower
        parts = OrderedDict(activation=PackedLinear(step.expand, runtime.dtype, "gelu"), contract=step.contract)
        layer.add_module("feed_forward", nn.Sequential(parts))  # each still gives the value that its name says
    for name, module in list(layer.named_modules()):
        if type(module) is nn.Linear:
            layer.set_submodule(name, make(module))


@functools.cache
def _for_prediction(runtime: Runtime) -> Callable[[nn.Linear], nn.Module] | None:
    if runtime.int8:
        return int8_linear if _agrees("int8", lambda linear, x: int8_linear(linear)(x), 0.03) else None
    if _can_pack(runtime):
        return functools.partial(PackedLinear, dtype=runtime.dtype) if builds_kernels(runtime) else PackedForFewRows
    return None if runtime.dtype == torch.float32 else functools.partial(HalfLinear, dtype=runtime.dtype)


@functools.cache
def _can_pack(runtime: Runtime) -> bool:
    def packed(linear: nn.Linear, x: Tensor) -> Tensor:
        return PackedLinear(linear, runtime.dtype, "gelu")(x)

    if runtime.int8 or not runtime.is_cpu or not has_onednn():
        return False
    is_full = runtime.dtype == torch.float32
    is_supported = is_full or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return is_supported and _agrees("oneDNN's packed product", packed, 1e-5 if is_full else 0.02, F.gelu)


@torch.no_grad()
def _is_gelu(step: Any) -> bool:
    """Judged by what the step computes, so that an edit to `FeedForward.forward` itself is honoured too."""
    parts = dict(step.named_children())
    if parts.keys() != {"expand", "activation", "contract"} or type(parts["activation"]) is not nn.GELU:
        return False
    x = torch.linspace(-2, 2, parts["expand"].in_features, dtype=torch.float32)[None]
    return torch.equal(step(x), parts["contract"](F.gelu(parts["expand"](x))))


def _agrees(name: str, product: Product, tolerance: float, then: Callable[[Tensor], Tensor] = torch.clone) -> bool:
    generator = torch.Generator().manual_seed(0)
    linear = nn.Linear(64, 48, device="meta")
    shapes = {"weight": (48, 64), "bias": (48,), "x": (16, 64)}
    values = {key: torch.randn(shape, generator=generator, dtype=torch.float32) for key, shape in shapes.items()}
    x = values.pop("x") / 8
    linear.load_state_dict(values, assign=True)
    try:
        with torch.no_grad():
            plain = then(linear(x))
            if not (error := (product(linear, x) - plain).norm() / plain.norm()) < tolerance:
                raise RuntimeError(f"it differs from the plain product by {error:.1e}")
    except (RuntimeError, AttributeError, TypeError) as failure:
        warn(f"{name} does not work here ({first_line(failure)[:100]}); PyTorch's own product is used, and is slower")
        return False
    return True
