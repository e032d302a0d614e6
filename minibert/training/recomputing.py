"""Gradient checkpointing: keep only a layer's input, and run the layer again during the backward pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..runtime import Runtime


def recomputed(forward: Callable[..., Tensor], runtime: Runtime, *inputs: Any) -> Tensor:
    if runtime.is_cpu or runtime.is_cuda_like:
        return checkpoint(forward, *inputs, use_reentrant=False)
    # PyTorch does not rewind Apple's generator, so the second run would draw other dropout than the first.
    state = torch.get_device_module(runtime.device).get_rng_state(runtime.device)
    first_run, second_run = nullcontext(), _rewound(runtime.device, state)
    return checkpoint(forward, *inputs, use_reentrant=False, context_fn=lambda: (first_run, second_run))


@contextmanager
def _rewound(device: torch.device, state: Tensor) -> Iterator[None]:
    with torch.random.fork_rng([device], device_type=device.type):
        torch.get_device_module(device).set_rng_state(state, device)
        yield
