"""Data-parallel training under torchrun. Only training is shared: anything else, each process does for itself."""

import atexit
import gc
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import nn

from ..errors import is_launched, one_voice
from ..runtime import Runtime, advice_on_memory

Value = TypeVar("Value")


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1
    hosts: "dist.ProcessGroup | None" = None  # Only gradients go between GPUs. All else goes through this Gloo group.

    @property
    def is_first(self) -> bool:
        """Whether this is the one process that writes files."""
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Every process's value, in order of rank. No process goes on until all have come here."""
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value, self.hosts)
        return values

    def wait(self) -> None:
        """Wait until every process has come here."""
        self.gather(None)

    def largest(self, number: int) -> int:
        """The largest of the processes' numbers. Cheap enough for every step."""
        if self.count == 1:
            return number
        shared = torch.tensor(number)
        dist.all_reduce(shared, dist.ReduceOp.MAX, self.hosts)
        return int(shared)

    def wrap(self, model: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(model) if self.count > 1 else model


@contextmanager
def training_together(runtime: Runtime) -> Iterator[Processes]:
    """All of a run happens in here: on this process's device, with gradients on, and with one process speaking."""
    with (
        torch.inference_mode(False),
        torch.autocast(runtime.device.type, enabled=False),
        one_voice(),
        advice_on_memory(),
        runtime.running(),
    ):
        if not is_launched():
            yield Processes()
            return
        if not dist.is_initialized():
            # The optimizer would import this later, and its default arguments would then hold the group for good.
            importlib.import_module("torch.distributed.nn")
            dist.init_process_group("nccl" if runtime.device.type == "cuda" else "gloo")
            atexit.register(_leave)
        hosts = None if dist.get_backend() == "gloo" else dist.new_group(backend="gloo")
        yield Processes(dist.get_rank(), dist.get_world_size(), hosts)


def _leave() -> None:
    """Gloo's threads end only once nothing refers to their group. One that outlives Python aborts the process."""
    gc.collect()
    if dist.is_initialized():
        dist.destroy_process_group()
