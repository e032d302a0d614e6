"""Several processes under torchrun. With one process, every function here does nothing."""

import atexit
import functools
import os
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from .runtime import Runtime

Value = TypeVar("Value")


def join(runtime: Runtime) -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return 0, 1
    if not dist.is_initialized():
        if runtime.is_cuda:
            torch.cuda.set_device(runtime.device)
        dist.init_process_group("nccl" if runtime.is_cuda else "gloo")
        atexit.register(dist.destroy_process_group)
    return dist.get_rank(), dist.get_world_size()


def gather(value: Value, processes: int) -> list[Value]:
    """Every process's value, in order of rank. No process goes on until all have come here."""
    values = [value] * processes
    if processes > 1:
        dist.all_gather_object(values, value)
    return values


def largest(number: int, processes: int) -> int:
    """The largest of the processes' numbers. Cheap enough for every step, as it never waits for a GPU."""
    if processes == 1:
        return number
    shared = torch.tensor(number)
    dist.all_reduce(shared, dist.ReduceOp.MAX, _host_group())
    return int(shared)


@functools.cache
def _host_group() -> Any:
    return dist.new_group(backend="gloo")
