"""On short texts a GPU finishes kernels faster than Python can launch them. A CUDA graph launches a step at once."""

import functools
import gc
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..errors import MinibertError, first_line, warn
from ..model.batch import Batch
from .batches import move

MAX_GRAPHS = 48
Inputs = Sequence[Any]  # a Batch, then tensors


class Graphs:
    """Runs a step on the device. Shapes that come a second time are recorded, and replayed from then on."""

    def __init__(self, device: torch.device) -> None:
        gc.collect()  # an earlier run's graphs must not be freed in the middle of a recording
        self.device = device
        self.seen: Counter[tuple] = Counter()
        self.recorded: dict[tuple, tuple[torch.cuda.CUDAGraph, Inputs]] = {}
        self.pool = torch.cuda.graph_pool_handle()  # safe to share, as no graph leaves a result in it

    def __call__(self, step: Callable[[Inputs], None], inputs: Inputs) -> None:
        shapes = (inputs[0].longest, *(tensor.shape for tensor in _tensors(inputs)))
        self.seen[shapes] += 1
        if shapes in self.recorded:
            graph, fixed = self.recorded[shapes]
            for target, source in zip(_tensors(fixed), _tensors(inputs), strict=True):
                target.copy_(source.pin_memory(), non_blocking=True)
            graph.replay()
            return
        fixed = [move(value, self.device) for value in inputs]
        if self.seen[shapes] == 1 or not self._has_room():
            step(fixed)  # this also does what cannot be recorded, such as compiling
            return
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, self.pool):
                step(fixed)
        except RuntimeError as error:  # a failed recording leaves PyTorch's generator unusable, so there is no going on
            cause = first_line(error)[:100]
            raise MinibertError(f"a CUDA graph could not be recorded ({cause}): use --no-compile") from error
        self.recorded[shapes] = graph, fixed
        graph.replay()

    def _has_room(self) -> bool:
        """Recorded steps keep their own activations, beside those of the steps that are not recorded."""
        memory = torch.cuda.get_device_properties(self.device).total_memory
        return len(self.recorded) < MAX_GRAPHS and torch.cuda.max_memory_allocated(self.device) < memory / 3


def _tensors(inputs: Inputs) -> list[Tensor]:
    batch: Batch = inputs[0]
    return [value for value in (*batch, *inputs[1:]) if isinstance(value, Tensor)]


@functools.cache
def can_compile(device: torch.device) -> bool:
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:  # no C compiler, no Triton, or a GPU too old for it
        warn(f"torch.compile does not work here ({first_line(error)[:100]}); training goes on without it")
        return False
    return True
