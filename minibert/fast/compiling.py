"""torch.compile, which fuses a layer's dropout, sums, LayerNorm and casts. If it fails, training goes on without it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import first_line, warn
from ..model import Batch, Layer
from ..runtime import Runtime


class Compiled:
    """`Layer.forward`, compiled once for all layers and for any number of tokens."""

    def __init__(self) -> None:
        self.forward: Callable[..., Tensor] = Layer.forward
        self.tried: set[str] = set()
        self.has_failed = False

    def __call__(self, layer: Layer, *inputs: Any) -> Tensor:
        try:
            return self.forward(layer, *inputs)
        except torch._dynamo.exc.TorchDynamoException as error:  # a new shape may be compiled anew
            self.give_way(error)
            return self.forward(layer, *inputs)

    def give_way(self, error: Exception) -> None:
        warn(f"torch.compile does not work here ({first_line(error)[:100]}); training goes on without it")
        self.forward, self.has_failed = Layer.forward, True


def compiled(layer: Layer, runtime: Runtime) -> Compiled | None:
    shared = _shared(runtime)
    if not shared.has_failed and repr(layer) not in shared.tried:
        shared.tried.add(repr(layer))
        try:
            shared.forward = torch.compile(Layer.forward, dynamic=True)
            _try(shared.forward, layer, runtime)
        except Exception as error:  # no C compiler, no Triton, or a GPU too old for it
            shared.give_way(error)
    return None if shared.has_failed else shared


@functools.cache
def _shared(runtime: Runtime) -> Compiled:
    return Compiled()


@torch.enable_grad()
def _try(forward: Callable[..., Tensor], layer: Layer, runtime: Runtime) -> None:
    """Both passes, since a failure in the backward one could not be caught in time later."""
    batch = Batch.pack([(np.zeros(length), np.zeros(length)) for length in (19, 40, 7)]).to(runtime.device)
    with runtime.own_randomness():
        x = torch.randn(66, layer.attention.qkv.in_features, device=runtime.device, requires_grad=True)
        for rows in (None, batch.first_rows):
            with runtime.autocast():
                output = forward(layer, x, batch, rows)
            if not torch.autograd.grad(output.square().sum(), x)[0].isfinite().all():
                raise RuntimeError("its gradient is not finite")
