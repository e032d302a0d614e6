"""The trial that an attention kernel must pass: on made-up inputs, it does what `explicit` does as written now."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import first_line
from ..model import Batch, attention
from ..model.attention import Kernel
from ..runtime import Runtime

SHORT = 150  # tokens: the longest sequence that every trial has
LONGEST = 512  # An edit such as a sliding window may show only in a sequence as long as BERT reads.
WIDEST = 1100  # tokens, in the trial of a wide window
BATCHES = ((5, SHORT, 1, 44), (7, 7, 2), (8,))  # their sequences' lengths; GPUs have other code for very short ones
DROPOUT_RATE = 0.375  # No one would write this rate into `explicit` itself.


class Job(NamedTuple):
    """What a kernel is wanted for."""

    runtime: Runtime
    heads: int
    head_size: int
    gradients: bool
    dropout: bool
    long: bool = True  # whether a sequence may have more than SHORT tokens
    window: int | None = None


class KernelFailure(RuntimeError):
    """A kernel raised an error, or disagreed with `explicit`. An error of `explicit` itself is never one of these."""


def check_kernel(kernel: Kernel, job: Job) -> float:
    """The largest relative error of a kernel's outputs and gradients. Raises if that is more than rounding."""
    kernel, explicit = with_window(kernel, job.window), with_window(attention.explicit, job.window)
    with _undisturbed(job.runtime):
        error = _largest_error(kernel, explicit, job)
        if not error < _tolerance(job.runtime):
            raise KernelFailure(f"it differs from the explicit kernel by {error:.1e}")
        if job.dropout:
            _check_dropout(kernel, explicit, job)
    return error


def with_window(kernel: Kernel, window: int | None) -> Kernel:
    """A kernel is told of a window only if there is one, so that an edit that is meant for BERT need not take it."""
    return kernel if window is None else functools.partial(kernel, window=window)


@contextmanager
def _undisturbed(runtime: Runtime) -> Iterator[None]:
    """A trial may begin in the middle of the caller's work, and neither may affect the other."""
    with (
        runtime.running(),
        runtime.own_randomness(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(runtime.device.type, enabled=False),
        # Gradient checkpointing would otherwise count the trial's tensors among the layer's.
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor),
    ):
        yield


@contextmanager
def _blaming_the_kernel() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A private operator may be gone or changed, and `fused` may have been edited.
        raise KernelFailure(first_line(error)[:100]) from error


def _tolerance(runtime: Runtime) -> float:
    """What rounding can explain. A user may have let PyTorch multiply fp32 matrices with fewer digits."""
    backend = torch.backends.mkldnn if runtime.is_cpu else torch.backends.cuda
    shortened = {"tf32": torch.float16, "bf16": torch.bfloat16}  # tf32 has the digits of fp16
    products = shortened.get(backend.matmul.fp32_precision, torch.float32)
    return max(2 * torch.finfo(runtime.dtype).eps, 2 * torch.finfo(products).eps, 1e-5)


def _largest_error(kernel: Kernel, explicit: Kernel, job: Job) -> float:
    trials: list[tuple[tuple[int, ...], float]] = [(lengths, 1.0) for lengths in BATCHES]
    if job.long and job.runtime.dtype == torch.float32:
        trials.append(((LONGEST,), 1.0))
    if job.window and job.long:  # The window's edges must show, however wide it is.
        trials.append(((min(job.window + 20, WIDEST), 3), 1.0))
    if _tolerance(job.runtime) < 1e-4:
        trials.append(((40,), 3.5))  # Scores of up to 50 show a cap or a clamp, but magnify any coarser rounding.

    generator = torch.Generator().manual_seed(0)
    errors = []
    for lengths, size in trials:
        batch = _batch(lengths, job.runtime.device)
        shape = (sum(lengths), 3, job.heads, job.head_size)
        qkv = size * torch.randn(shape, generator=generator, dtype=torch.float32)
        qkv = qkv.to(job.runtime.device, job.runtime.dtype)
        expected = _results(explicit, qkv.float(), batch, job)
        with _blaming_the_kernel():
            found = _results(kernel, qkv, batch, job)
            errors += [(ours - exact).norm() / exact.norm() for ours, exact in zip(found, expected, strict=True)]
    return float(torch.stack(errors).max())


def _batch(lengths: tuple[int, ...], device: torch.device) -> Batch:
    """Sequences with two segments and many ids, those of the special tokens among them. An edit may read either."""
    places = [np.arange(length) for length in lengths]
    batch = Batch.pack([(ids, ids > len(ids) // 2) for ids in places])
    return Batch._make(field.to(device) if isinstance(field, Tensor) else field for field in batch)


def _results(kernel: Kernel, qkv: Tensor, batch: Batch, job: Job) -> list[Tensor]:
    """The output with no gradient wanted; and if the job has gradients, the output and the gradient with one."""
    results = [kernel(qkv.clone(), batch, 0.0)]  # Each call gets a copy, since an edit may write into its input.
    if job.gradients:
        leaf = qkv.detach().requires_grad_()
        output = kernel(leaf.clone(), batch, 0.0)
        gradient = torch.zeros_like(leaf)
        if output.requires_grad:  # An edit may detach it.
            [gradient] = torch.autograd.grad(output.float().square().sum(), leaf)
        results += [output, gradient]
    return [result.detach().float().cpu() for result in results]


def _check_dropout(kernel: Kernel, explicit: Kernel, job: Job) -> None:
    """Each kernel draws its own masks, so only the pattern that they leave can be compared."""
    sequences, length = 8, 128
    batch = _batch((length,) * sequences, job.runtime.device)
    # All scores are equal, and two tokens of each sequence have a value. So an output counts their kept weights.
    qkv = torch.zeros(sequences, length, 3, job.heads, job.head_size, dtype=torch.float32)
    qkv[:, :2, 2] = length
    qkv = qkv.flatten(0, 1).to(job.runtime.device, job.runtime.dtype).requires_grad_()

    expected = _dropout_pattern(explicit(qkv.float().clone(), batch, DROPOUT_RATE))
    with _blaming_the_kernel():
        found = _dropout_pattern(kernel(qkv.clone(), batch, DROPOUT_RATE))
    if not torch.allclose(found, expected, rtol=0, atol=0.15):  # That is seven times what chance gives, or more.
        raise KernelFailure("its dropout differs from the explicit kernel's")


def _dropout_pattern(output: Tensor) -> Tensor:  # output: [tokens, heads, head_size]
    """How kept weights are scaled, how often both are dropped, and along which dimensions a mask is shared."""
    output = output.detach().float().cpu()
    dropped = (output == 0).float().mean()
    same_as_neighbour = [(output == output.roll(1, dim)).float().mean() for dim in range(3)]
    return torch.stack([output.max(), dropped, *same_as_neighbour])
