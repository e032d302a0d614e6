"""The checks of attention kernels. The kernels are not public, but they are what is being checked."""

from unittest import mock

import torch
from torch.nn.attention import SDPBackend
from torch.nn.attention import sdpa_kernel as only_backend

from minibert.fast.kernels import Job, Runtime, banded, check_kernel, flash
from minibert.model.attention import Kernel, fused

from ..benchmark.workloads import DTYPES
from . import checks, made_up
from .route import Route, require

T4_BACKEND = SDPBackend.EFFICIENT_ATTENTION
EFFICIENT_ATTENTION = "aten::_scaled_dot_product_efficient_attention"
WINDOW = 64  # ModernBERT's


def _error(kernel: Kernel, route: Route, window: int | None = None) -> float:
    runtime = Runtime(torch.device(route.device), DTYPES[route.precision])
    config = made_up.BASE if route.device == "cuda" else route.config
    head_size = config.hidden_size // config.heads
    return check_kernel(kernel, Job(runtime, config.heads, head_size, gradients=True, dropout=True, window=window))


def sdpa_kernel(route: Route) -> str:
    error = max(_error(fused, route), _error(fused, route, WINDOW), _error(banded, route, WINDOW))
    return f"within {error:.1e} of the explicit kernel, with and without a window"


def flash_kernel(route: Route) -> str:
    error = max(_error(flash, route), _error(flash, route, WINDOW))
    _require_in_training(route, "aten::_flash_attention_forward", "aten::_flash_attention_backward")
    return f"within {error:.1e} of the explicit kernel, with and without a window, and used in training"


def efficient_kernel(route: Route) -> str:
    """On a T4, SDPA takes its memory-efficient kernel. A newer card does so only if it is denied the others."""
    with only_backend(T4_BACKEND), mock.patch.object(Runtime, "is_ampere_or_newer", False):
        finding = f"{sdpa_kernel(route)}; updates {checks.updates(route)}"
        _require_in_training(route, EFFICIENT_ATTENTION, f"{EFFICIENT_ATTENTION}_backward")
    return finding


def _require_in_training(route: Route, *operators: str) -> None:
    route.fit(2)  # Without this, the profile would show the kernel's trial.
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        route.fit(2)
    called = {event.key for event in profile.key_averages()}
    for name in operators:
        require(name in called, f"training never called {name}")
