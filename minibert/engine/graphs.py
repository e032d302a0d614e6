"""On short texts a GPU finishes kernels faster than Python can launch them. A CUDA graph launches a step at once."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import first_line, warn
from ..model.batch import Batch
from .batches import move

MAX_GRAPHS = 48
Inputs = Sequence[Any]  # a Batch, then tensors


class Graphs:
    """Runs `step` on the device. Shapes that come a second time are recorded, and replayed from then on."""

    def __init__(self, step: Callable[[Inputs], None], device: torch.device) -> None:
        self.step = step
        self.device = device
        self.seen: Counter[tuple] = Counter()
        self.recorded: dict[tuple, tuple[torch.cuda.CUDAGraph, Inputs]] = {}
        self.pool = torch.cuda.graph_pool_handle()  # safe to share, as no graph leaves a result in it

    def __call__(self, inputs: Inputs) -> None:
        shapes = (inputs[0].longest, *(tensor.shape for tensor in _tensors(inputs)))
        self.seen[shapes] += 1
        if shapes in self.recorded:
            graph, fixed = self.recorded[shapes]
            for target, source in zip(_tensors(fixed), _tensors(inputs), strict=True):
                target.copy_(source.pin_memory(), non_blocking=True)
            graph.replay()
            return
        fixed = [move(value, self.device) for value in inputs]
        if self.seen[shapes] == 1 or len(self.recorded) == MAX_GRAPHS:
            self.step(fixed)  # this also does what cannot be recorded, such as compiling
            return
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.pool):
            self.step(fixed)
        self.recorded[shapes] = graph, fixed
        graph.replay()


def _tensors(inputs: Inputs) -> list[Tensor]:
    batch: Batch = inputs[0]
    return [value for value in (*batch, *inputs[1:]) if isinstance(value, Tensor)]


def compile_layers(layers: nn.ModuleList, device: torch.device) -> None:
    """Fuse each layer's dropout, sums, LayerNorm and casts. All layers share one compilation, for any token count."""
    if _can_compile(device):
        for layer in layers:
            layer.compile(dynamic=True)


@functools.cache
def _can_compile(device: torch.device) -> bool:
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:  # no C compiler, no Triton, or a GPU too old for it
        warn(f"torch.compile does not work here ({first_line(error)[:100]}); training goes on without it")
        return False
    return True
