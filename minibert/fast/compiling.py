"""torch.compile, which fuses a layer's dropout, sums, LayerNorm and casts. If it fails, training goes on without it."""

import functools
from collections.abc import Callable, Hashable

import numpy as np
import torch
from torch import Tensor

from ..errors import first_line, warn
from ..model import Batch, Layer
from ..runtime import Runtime, in_mode

TRIAL_LENGTHS = (19, 40, 7)


class Compiled:
    """`Layer.forward`, compiled once for all layers and for any number of tokens."""

    def __init__(self, runtime: Runtime, written: Callable[..., Tensor]) -> None:
        self.runtime = runtime
        self.written = written
        self.forward = written
        self.tried_kinds: set[Hashable] = set()
        self.has_failed = False

    def __call__(self, layer: Layer, *inputs: object) -> Tensor:
        try:
            return self.forward(layer, *inputs)
        except torch._dynamo.exc.TorchDynamoException as error:  # A new shape may be compiled anew.
            # The graphs that exist stay in use, since gradient checkpointing must run a layer again just as it ran.
            self._give_way(error, torch._dynamo.run(self.written))
            return self.forward(layer, *inputs)

    def works_for(self, layer: Layer, is_last: bool) -> bool:
        """Compiles and tries a layer of each kind once. A frozen layer has no backward pass, and is not compiled."""
        trained = tuple(weight.requires_grad for weight in layer.parameters())
        if self.has_failed or not any(trained):
            return False
        kind = (repr(layer), layer.attention.dropout, getattr(layer.attention, "window", None), trained, is_last)
        if kind not in self.tried_kinds:
            self.tried_kinds.add(kind)
            try:
                self.forward = _compile(self.written)
                self._try(layer, is_last)
            except Exception as error:  # There may be no C compiler, no Triton, or a GPU too old for it.
                self._give_way(error, self.written)
        return not self.has_failed

    @torch.enable_grad()
    def _try(self, layer: Layer, is_last: bool) -> None:
        """Runs both passes as training will, with dropout. A failure in the backward one could not be caught later."""
        device = self.runtime.device
        batch = Batch.pack([(np.zeros(length), np.zeros(length)) for length in TRIAL_LENGTHS]).to(device)
        rows = [batch.first_rows] if is_last else []  # Only the last layer is asked for some rows alone.
        with self.runtime.own_randomness(), in_mode(layer, training=True):
            x = torch.randn(len(batch.ids), layer.attention.qkv.in_features, device=device, requires_grad=True)
            with self.runtime.autocast():
                output = self.forward(layer, x, batch, *rows)
            [gradient] = torch.autograd.grad(output.square().sum(), x)
        if not gradient.isfinite().all():
            raise RuntimeError("its gradient is not finite")

    def _give_way(self, error: Exception, forward: Callable[..., Tensor]) -> None:
        warn(f"torch.compile does not work here ({first_line(error)[:100]}); training goes on without it")
        self.forward = forward
        self.has_failed = True


def _compile(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Two of PyTorch's settings are changed, for the length of each call."""
    function = torch.compile(function, dynamic=True)
    # A backward graph would otherwise be compiled in the backward pass, where it is too late to give way.
    function = torch._functorch.config.patch(force_non_lazy_backward_lowering=True)(function)
    # With several processes, PyTorch would cut each graph up to send gradients early. A single layer is small enough.
    return torch._dynamo.config.patch(optimize_ddp=False)(function)


@functools.cache
def compiled(runtime: Runtime, forward: Callable[..., Tensor]) -> Compiled:
    """Compiling takes long, so all of a process's runs share the result."""
    return Compiled(runtime, forward)
