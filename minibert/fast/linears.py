"""Faster matrix products for a layer's `nn.Linear` modules, and the choice among them.

Most rest on private operators of oneDNN, so each of those is first compared with PyTorch's own product.
"""

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import first_line, warn
from ..model import FeedForward, Layer
from ..runtime import Runtime, has_onednn

FEW_ROWS = 256
Product = Callable[[Tensor, Tensor, Tensor], Tensor]  # called as `F.linear` is: (x, weight, bias)
Packer = Callable[[Tensor, Tensor], nn.Module]  # makes a module for prediction from (weight, bias)

# Choosing.


def has_avx512() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_f"))


def is_amd() -> bool:
    return bool(torch.cpu.get_capabilities().get("sse4a"))  # No other maker has SSE4a.


def builds_kernels(runtime: Runtime) -> bool:
    """Whether oneDNN's kernel for each new number of tokens is slow to build. With AVX2 it takes a millisecond."""
    return runtime.is_cpu and (runtime.dtype != torch.float32 or has_avx512())


@functools.cache
def for_training(runtime: Runtime) -> Callable[[nn.Linear, Tensor], Tensor] | None:
    """PyTorch multiplies fp32 matrices with Intel's MKL, which uses AVX-512 only on Intel's processors."""
    is_wanted = runtime.is_cpu and runtime.dtype == torch.float32 and has_onednn() and is_amd() and has_avx512()
    if is_wanted and _agrees("oneDNN's product", _onednn_product, F.linear, 1e-5):
        return onednn_linear
    return None


def pack(layer: Layer, runtime: Runtime) -> None:
    """Give the linear modules of a twin layer faster products. They keep their weights, which an edit may read."""
    packer = _for_prediction(runtime)
    if packer is None:
        return
    step = layer.feed_forward
    if builds_kernels(runtime) and _can_pack(runtime) and _is_usual(step):  # With AVX2, a fused GELU is the slower.
        with_gelu = PackedLinear(step.expand.weight, _bias_of(step.expand), runtime.dtype, "gelu")
        # Each part still gives the value that its name says, for those who study the twin.
        layer.add_module("feed_forward", nn.Sequential(OrderedDict(activation=with_gelu, contract=step.contract)))
    for module in layer.modules():
        if type(module) is nn.Linear:
            vars(module)["forward"] = packer(module.weight, _bias_of(module)).forward


def _bias_of(linear: nn.Linear) -> Tensor:
    """Zeros for a module that has none. Adding them costs too little to be worth a second form of each product."""
    return linear.weight.new_zeros(linear.out_features) if linear.bias is None else linear.bias


@functools.cache
def _for_prediction(runtime: Runtime) -> Packer | None:
    def in_int8(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return int8_linear(weight, bias)(x)

    if runtime.int8:
        return int8_linear if _agrees("int8", in_int8, F.linear, 0.03) else None
    if _can_pack(runtime) and builds_kernels(runtime):
        return functools.partial(PackedLinear, dtype=runtime.dtype)
    if _can_pack(runtime):
        return PackedForFewRows
    if runtime.dtype != torch.float32:
        return functools.partial(HalfLinear, dtype=runtime.dtype)
    return None


@functools.cache
def _can_pack(runtime: Runtime) -> bool:
    def packed(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return PackedLinear(weight, bias, runtime.dtype, "gelu")(x)

    def plain(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.gelu(F.linear(x, weight, bias))

    if runtime.int8 or not runtime.is_cpu or not has_onednn():
        return False
    is_half = runtime.dtype != torch.float32
    if is_half and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return False
    return _agrees("oneDNN's packed product", packed, plain, 0.02 if is_half else 1e-5)


@torch.no_grad()
def _is_usual(step: FeedForward) -> bool:
    """Whether the step is expand, GELU, contract. It is judged by what it computes, so an edit to it is honoured."""
    names = {name for name, _ in step.named_children()}
    if names != {"expand", "activation", "contract"} or type(step.activation) is not nn.GELU:
        return False
    # The second token is large enough to show a clamp, and with two, an edit that mixes tokens shows.
    token = torch.linspace(-2, 2, step.expand.in_features, dtype=torch.float32)
    x = torch.stack([token, -100 * token])
    return torch.equal(step(x), step.contract(F.gelu(step.expand(x))))


@torch.no_grad()
def _agrees(name: str, product: Product, plain: Product, tolerance: float) -> bool:
    draw = functools.partial(torch.randn, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    weight, bias = draw(48, 64), draw(48)
    x = draw(16, 64) / 8
    expected = plain(x, weight, bias)
    try:
        error = (product(x, weight, bias) - expected).norm() / expected.norm()
        if error < tolerance:
            return True
        cause = f"it differs from the plain product by {error:.1e}"
    except (RuntimeError, AttributeError, TypeError) as failure:
        cause = first_line(failure)[:100]
    warn(f"{name} does not work here ({cause}); PyTorch's own product is used, and is slower")
    return False


# For training in fp32.


def _onednn_product(x: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    """`F.linear` through oneDNN. `then` names an activation to apply as each result is written."""
    approximation = "none" if then == "gelu" else ""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, then, [], approximation)


class _DifferentiableProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return _onednn_product(x, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        [gradient] = gradients  # [tokens, outputs]
        x, weight = context.saved_tensors
        # A loss that holds a gradient is differentiated twice, and oneDNN's product has no derivative.
        product: Callable[[Tensor, Tensor], Tensor] = F.linear if torch.is_grad_enabled() else _onednn_product
        x_gradient = product(gradient, weight.T)
        weight_gradient = product(gradient.T, x.T) if weight.requires_grad else None
        return x_gradient, weight_gradient, gradient.sum(0)


def onednn_linear(linear: nn.Linear, x: Tensor) -> Tensor:
    """Stands in for `linear.forward`."""
    return _DifferentiableProduct.apply(x, linear.weight, _bias_of(linear))


# For prediction in floating point.


class PackedLinear(nn.Module):
    """The weights are laid out for oneDNN once, and not at each call."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype, then: str = "none") -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().to(dtype), 512)
        self.bias = bias.detach().to(dtype)
        self.then = then

    def forward(self, x: Tensor) -> Tensor:
        return _onednn_product(x.to(self.bias.dtype), self.weight, self.bias, self.then)


class PackedForFewRows(nn.Module):
    """Without AVX-512, oneDNN is slower than MKL, unless reading the weights is most of the work."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight = weight.detach()
        self.bias = bias.detach()

    @functools.cached_property
    def packed(self) -> Callable[[Tensor], Tensor]:
        return PackedLinear(self.weight, self.bias, torch.float32).forward

    def forward(self, x: Tensor) -> Tensor:  # x: [tokens, inputs]
        if len(x) <= FEW_ROWS:
            return self.packed(x)
        return F.linear(x, self.weight, self.bias)


class HalfLinear(nn.Module):
    """Keeps its weights in half precision, where autocast would convert them at every call."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = weight.detach().to(dtype)
        self.bias = bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.to(self.weight.dtype), self.weight, self.bias)


# For prediction in 8-bit integers.

POINTWISE = ((1, 1), (0, 0), (1, 1), 1)  # a convolution's stride, padding, dilation and groups
TO_FLOAT = (1.0, 0, torch.float32, "none", (), "")  # an output's scale, zero and type, and no activation


def quantize(x: Tensor, largest: int = 127) -> tuple[Tensor, Tensor]:
    """Integers [rows, width] and a scale per row [rows, 1]. Per row, so that no text affects another's score."""
    x = x.float()
    magnitude = torch.maximum(x.amax(dim=1, keepdim=True), -x.amin(dim=1, keepdim=True))
    scale = magnitude.clamp_(min=1e-12) / largest
    return (x * scale.reciprocal()).round_().to(torch.int8), scale


def int8_linear(weight: Tensor, bias: Tensor) -> nn.Module:
    """The form of int8 that suits this processor."""
    if torch.cpu._is_vnni_supported():  # AVX-512 VNNI adds in 32 bits, so the weights may use all eight.
        return Int8Linear(weight, bias, largest=127)
    if torch.cpu.get_capabilities().get("avx_vnni"):  # Its convolution may want a layout for each number of tokens.
        return Int8Linear(weight, bias)
    return Int8Convolution(weight, bias)


class Int8Linear(nn.Module):
    """AVX2 adds each two products of an unsigned and a signed byte in 16 bits. Weights within ±64 cannot overflow."""

    def __init__(self, weight: Tensor, bias: Tensor, largest: int = 64) -> None:
        super().__init__()
        integers, scales = quantize(weight.detach(), largest)
        scales = scales.flatten()  # [outputs]
        zero_points = torch.zeros(len(integers), dtype=torch.long)
        offsets = -128 * integers.sum(dim=1) * scales  # They take back the 128 that makes the inputs unsigned.
        self.weights = (self.pack(integers, scales), scales, zero_points, offsets)
        self.bias = bias.detach()

    def forward(self, x: Tensor) -> Tensor:  # x: [tokens, inputs]
        integers, scale = quantize(x)
        unsigned = integers.view(torch.uint8).add_(128)  # The sum wraps round, so that −127 becomes 1.
        y = self.multiply(unsigned)
        return torch.addcmul(self.bias, y, scale, out=y)

    def pack(self, weight: Tensor, scales: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_prepack(weight, None)

    def multiply(self, x: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(x, 1.0, 0, *self.weights, *TO_FLOAT)


class Int8Convolution(Int8Linear):
    """The same sums as a 1×1 convolution over a row of tokens, whose kernel does not copy the weights at every call."""

    def pack(self, weight: Tensor, scales: Tensor) -> Tensor:
        return torch.ops.onednn.qconv_prepack(weight[:, :, None, None], scales, 1.0, 0, *POINTWISE, None)

    def multiply(self, x: Tensor) -> Tensor:
        image = x[None, None].permute(0, 3, 1, 2)  # [1, inputs, 1, tokens]
        result = torch.ops.onednn.qconv_pointwise(image, 1.0, 0, *self.weights, *POINTWISE, *TO_FLOAT)
        return result[0, :, 0].T  # [tokens, outputs]
