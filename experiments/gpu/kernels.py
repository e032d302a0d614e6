"""The checks of attention kernels. The kernels are not public, but they are what is being checked."""

import torch

from minibert.fast.kernels import check_kernel, flash
from minibert.model.attention import fused

from ..benchmark.workloads import DTYPES
from .route import Route, require

HEAD_SIZE = 64


def sdpa_kernel(route: Route) -> str:
    error = check_kernel(fused, torch.device(route.device), DTYPES[route.precision], HEAD_SIZE)
    return f"within {error:.1e} of the explicit kernel"


def flash_kernel(route: Route) -> str:
    error = check_kernel(flash, torch.device(route.device), DTYPES[route.precision], HEAD_SIZE)
    route.fit(2)  # or the profile would show the kernel's check of itself
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        route.fit(2)
    called = {event.key for event in profile.key_averages()}
    for name in ("aten::_flash_attention_forward", "aten::_flash_attention_backward"):
        require(name in called, f"training never called {name}")
    return f"within {error:.1e} of the explicit kernel, and used in training"
