"""CUDA's rules: which tensors may meet in one operation, and which operations make the host wait."""

import functools

import torch

CPU = torch.device("cpu")
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
COPIES = {"copy_", "_to_copy"}
TAKE_A_NUMBER = {"fill_", "masked_fill", "masked_fill_", "index_fill", "index_fill_", *INDEXING}
WAIT_FOR_A_VALUE = {"data_dependent_output", "dynamic_output_shape"}  # as item and nonzero do


@functools.cache
def tags(operator):
    """By name, since PyTorch's own tags are slow to compare, and this is asked at every operation."""
    return {tag.name for tag in operator.tags}


def tensors_in(values):
    found = []
    for value in values:
        if type(value) in (list, tuple):
            found += tensors_in(value)
        elif isinstance(value, torch._C.TensorBase):  # which is quicker to test for than `Tensor`
            found.append(value)
    return found


def check_devices(operator, inputs, tensors):
    name = operator._opname
    if len(tensors) < 2 or name in COPIES or len({tensor.device for tensor in tensors}) < 2:
        return
    if name in INDEXING:  # indices may be on the CPU
        tensors = [inputs[0], *(index for index in tensors_in(inputs[1]) if not index.is_cpu), *tensors_in(inputs[2:])]
    if name in TAKE_A_NUMBER or "pointwise" in tags(operator):  # a 0-dim CPU tensor is read as a number
        written = inputs[0] if name.endswith("_") or name in INDEXING else None
        tensors = [tensor for tensor in tensors if tensor.dim() or not tensor.is_cpu or tensor is written]
    if len(devices := {str(tensor.device) for tensor in tensors}) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {sorted(devices)}")


def makes_host_wait(operator, inputs, options, target):
    """`target` is the device of the result."""
    name = operator._opname
    if name in COPIES:
        source = inputs[name == "copy_"]
        non_blocking = options.get("non_blocking") or any(inputs[2:])
        # Only from pinned memory is a copy queued like a kernel. One to the host is there to be read.
        return target == CPU or source.is_cpu and not (non_blocking and source.is_pinned())
    if name in INDEXING:  # a mask is counted first, and an index on the CPU is copied
        return any(index.is_cpu or index.dtype == torch.bool for index in tensors_in(inputs[1]))
    return not WAIT_FOR_A_VALUE.isdisjoint(tags(operator)) and options.get("output_size") is None
