"""Variable-length flash attention on CUDA: it reads the unpadded batch as it is."""

import functools

import numpy as np
import torch
from torch import Tensor

from ..errors import first_line, warn
from ..model.attention import Kernel, explicit, fused
from ..model.batch import Batch
from .batches import move


def flash(qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    # A private operator, because the public `varlen_attn` has no dropout. Hence the check below.
    query, key, value = qkv.unbind(1)
    return torch.ops.aten._flash_attention_forward(
        query, key, value, batch.offsets, batch.offsets, batch.longest, batch.longest, dropout, False, False
    )[0]


@functools.cache
def checked_flash(device: torch.device, dtype: torch.dtype, head_size: int) -> Kernel:
    """`flash` if it agrees with the explicit kernel on this device, and otherwise `fused`."""
    try:
        with torch.enable_grad(), torch.random.fork_rng([device] if device.type == "cuda" else []):
            check_kernel(flash, device, dtype, head_size)
    except (RuntimeError, AttributeError, TypeError) as error:
        warn(f"flash attention is not usable here ({first_line(error)[:100]}); using padded attention, which is slower")
        return fused
    return flash


def check_kernel(kernel: Kernel, device: torch.device, dtype: torch.dtype, head_size: int) -> float:
    """The larger relative error of a kernel's output and gradient. Raises if that is more than rounding."""
    batch = move(Batch.pack([(np.zeros(length), np.zeros(length)) for length in (5, 150, 1, 44)]), device)
    generator = torch.Generator().manual_seed(0)
    qkv = torch.randn(200, 3, 2, head_size, generator=generator).to(device, dtype).requires_grad_()
    direction = torch.randn(200, 2, head_size, generator=generator).to(device)

    def with_gradient(output: Tensor) -> tuple[Tensor, Tensor]:
        return output.detach().float(), torch.autograd.grad((output * direction).sum(), qkv)[0].float()

    results = zip(with_gradient(kernel(qkv, batch, 0.0)), with_gradient(explicit(qkv.float(), batch, 0.0)), strict=True)
    error = float(torch.stack([(ours - plain).norm() / plain.norm() for ours, plain in results]).max())
    if not error < max(2 * torch.finfo(dtype).eps, 1e-5):
        raise RuntimeError(f"it differs from the explicit kernel by {error:.1e}")
    if torch.equal(kernel(qkv, batch, 0.5), kernel(qkv, batch, 0.5)):
        raise RuntimeError("it ignores dropout")
    return error
