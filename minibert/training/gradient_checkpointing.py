"""Gradient checkpointing: keep only a layer's input, and run the layer again during the backward pass."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..fast.known import Inert, replaced
from ..model.encoder import Encoder
from ..runtime import Runtime


@contextmanager
def gradient_checkpointing(network: nn.Module, runtime: Runtime, *, enabled: bool) -> Iterator[None]:
    layers = [layer for part in network.modules() if isinstance(part, Encoder) for layer in part.layers]
    with ExitStack() as undo:
        if enabled:
            for layer in layers:
                undo.enter_context(replaced(layer, "forward", Inert(_recomputed, layer.forward, runtime)))
        yield


def _recomputed(forward: Callable[..., Tensor], runtime: Runtime, *inputs: object) -> Tensor:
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
