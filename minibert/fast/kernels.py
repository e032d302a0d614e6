"""The choice of attention kernel. On a GPU, a kernel must first agree there with the explicit one."""

import functools

import numpy as np
import torch
from torch import Tensor

from ..errors import first_line, warn
from ..model import Attention, Batch
from ..model.attention import Kernel, explicit, fused
from ..runtime import Runtime
from .cpu_attention import by_length, grouped, unfused_if_long
from .cpu_layers import is_amd

TRIAL_BATCHES = ((5, 150, 1, 44), (3, 7, 2), (8,))  # GPUs have other code for very short sequences


def flash(qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    """Reads the unpadded batch as it is. A private operator, because the public `varlen_attn` has no dropout."""
    query, key, value = qkv.unbind(1)
    return torch.ops.aten._flash_attention_forward(
        query, key, value, batch.offsets, batch.offsets, batch.longest, batch.longest, dropout, False, False
    )[0]


def flash_if_half(qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    """Flash attention has no fp32, and a user's loss may turn autocast off."""
    return (fused if qkv.dtype == torch.float32 else flash)(qkv, batch, dropout)


def fused_unless_frozen(qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    """Where no gradient is wanted, Apple's fused kernel refuses dropout."""
    return (explicit if dropout and not qkv.requires_grad else fused)(qkv, batch, dropout)


def choose_kernel(attention: Attention, runtime: Runtime, *, training: bool) -> Kernel:
    if runtime.is_cpu:
        return grouped if training else for_cpu_prediction(runtime)
    kernel = proven_kernel(runtime, attention.output.in_features // attention.heads)
    if training and kernel is flash:
        return flash_if_half
    if training and kernel is fused and not runtime.is_cuda_like:
        return fused_unless_frozen
    return kernel


def for_cpu_prediction(runtime: Runtime) -> Kernel:
    if is_amd() and runtime.dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported():
        return functools.partial(by_length, attend=unfused_if_long)
    return by_length


@functools.cache
def proven_kernel(runtime: Runtime, head_size: int) -> Kernel:
    can_flash = runtime.is_ampere_or_newer and runtime.dtype != torch.float32 and head_size % 8 == 0
    for kernel in (flash, fused) if can_flash else (fused,):
        try:
            with runtime.own_randomness():
                check_kernel(kernel, runtime.device, runtime.dtype, head_size)
            return kernel
        except (RuntimeError, AttributeError, TypeError) as error:
            cause = first_line(error)[:100]
            warn(f"{kernel.__name__} attention does not work on {runtime.device} ({cause}); a slower kernel is used")
    return explicit


@torch.inference_mode(False)
@torch.enable_grad()
def check_kernel(kernel: Kernel, device: torch.device, dtype: torch.dtype, head_size: int) -> float:
    """The largest relative error of a kernel's output and gradient. Raises if that is more than rounding."""
    generator, errors = torch.Generator().manual_seed(0), []
    for lengths in TRIAL_BATCHES:
        on_cpu = Batch.pack([(np.zeros(length), np.zeros(length)) for length in lengths])
        exact = torch.randn(sum(lengths), 3, 2, head_size, generator=generator).to(dtype).float().requires_grad_()
        direction = torch.randn(sum(lengths), 2, head_size, generator=generator)
        expected = explicit(exact, on_cpu, 0.0)

        batch, qkv = on_cpu.to(device), exact.detach().to(device, dtype).requires_grad_()
        output = kernel(qkv, batch, 0.0)
        compared = [
            (output, expected),
            (kernel(qkv.detach(), batch, 0.0), expected),  # with no gradient wanted, other code may run
            (*torch.autograd.grad(output, qkv, direction.to(output)), *torch.autograd.grad(expected, exact, direction)),
        ]
        errors += [(ours.detach().cpu() - plain.detach()).norm() / plain.detach().norm() for ours, plain in compared]
        if torch.equal(kernel(qkv, batch, 0.5), kernel(qkv, batch, 0.5)):
            raise RuntimeError("it ignores dropout")
    error = float(torch.stack(errors).max())
    is_tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32"  # the user's choice, with the digits of fp16
    if not error < max(2 * torch.finfo(dtype).eps, 2e-3 if is_tf32 else 1e-5):
        raise RuntimeError(f"it differs from the explicit kernel by {error:.1e}")
    return error
