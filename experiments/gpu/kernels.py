"""The checks of attention kernels. The kernels are not public, but they are what is being checked."""

import torch

from minibert.fast.kernels import Job, Runtime, banded, check_kernel, flash
from minibert.model.attention import Kernel, fused

from ..benchmark.workloads import DTYPES
from .route import Route, require

HEADS, HEAD_SIZE = 12, 64  # BERT-base's
WINDOW = 64  # ModernBERT's


def _error(kernel: Kernel, route: Route, window: int | None = None) -> float:
    runtime = Runtime(torch.device(route.device), DTYPES[route.precision])
    return check_kernel(kernel, Job(runtime, HEADS, HEAD_SIZE, gradients=True, dropout=True, window=window))


def sdpa_kernel(route: Route) -> str:
    error = max(_error(fused, route), _error(fused, route, WINDOW), _error(banded, route, WINDOW))
    return f"within {error:.1e} of the explicit kernel, with and without a window"


def flash_kernel(route: Route) -> str:
    error = max(_error(flash, route), _error(flash, route, WINDOW))
    route.fit(2)  # Without this, the profile would show the kernel's trial.
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        route.fit(2)
    called = {event.key for event in profile.key_averages()}
    for name in ("aten::_flash_attention_forward", "aten::_flash_attention_backward"):
        require(name in called, f"training never called {name}")
    return f"within {error:.1e} of the explicit kernel, with and without a window, and used in training"
