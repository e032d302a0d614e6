"""torch.compile, which fuses a layer's dropout, sums, LayerNorm and casts. If it fails, training goes on without it."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..errors import first_line, warn
from ..model import Batch, Layer
from ..runtime import Runtime

TRIAL_LENGTHS = (19, 40, 7)


class Compiled:
    """`Layer.forward`, compiled once for all layers and for any number of tokens."""

    def __init__(self, runtime: Runtime, written: Callable[..., Tensor]) -> None:
        self.runtime = runtime
        self.written = written
        self.forward = written
        self.tried_layers: set[str] = set()
        self.has_failed = False

    def __call__(self, layer: Layer, *inputs: object) -> Tensor:
        try:
            return self.forward(layer, *inputs)
        except torch._dynamo.exc.TorchDynamoException as error:  # A new shape may be compiled anew.
            self._give_way(error)
            return self.forward(layer, *inputs)

    def works_for(self, layer: Layer) -> bool:
        """Compiles and tries a layer of each size once."""
        if not self.has_failed and repr(layer) not in self.tried_layers:
            self.tried_layers.add(repr(layer))
            try:
                self.forward = torch.compile(self.written, dynamic=True)
                self._try(layer)
            except Exception as error:  # There may be no C compiler, no Triton, or a GPU too old for it.
                self._give_way(error)
        return not self.has_failed

    @torch.enable_grad()
    def _try(self, layer: Layer) -> None:
        """Runs both passes, since a failure in the backward one could not be caught in time later."""
        device = self.runtime.device
        batch = Batch.pack([(np.zeros(length), np.zeros(length)) for length in TRIAL_LENGTHS]).to(device)
        with self.runtime.own_randomness():
            x = torch.randn(len(batch.ids), layer.attention.qkv.in_features, device=device, requires_grad=True)
            for rows in (None, batch.first_rows):
                with self.runtime.autocast():
                    output = self.forward(layer, x, batch, rows)
                [gradient] = torch.autograd.grad(output.square().sum(), x)
                if not gradient.isfinite().all():
                    raise RuntimeError("its gradient is not finite")

    def _give_way(self, error: Exception) -> None:
        warn(f"torch.compile does not work here ({first_line(error)[:100]}); training goes on without it")
        self.forward = self.written
        self.has_failed = True


@functools.cache
def compiled(runtime: Runtime, forward: Callable[..., Tensor]) -> Compiled:
    """Compiling takes long, so all of a process's runs share the result."""
    return Compiled(runtime, forward)
