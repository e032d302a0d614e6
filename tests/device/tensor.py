"""A tensor that says it is on the stand-in. The CPU's kernels do its sums, once CUDA's rules allow them."""

import torch

from tests.device import flash, rules
from tests.device.gpu import NAME, gpu

KERNELS = {"_flash_attention_forward": flash.forward, "_flash_attention_backward": flash.backward}


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values, device):
        if values.dtype == torch.float64 and not gpu.has_float64:
            raise TypeError("this device has no float64")
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=device
        )
        tensor.untyped_storage().values = values  # on the storage, so that `tensor.data = other` takes them along
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, inputs=(), options=None):
        return run(operator, *inputs, **options or {})

    def numpy(self):
        raise TypeError(f"can't convert {self.device} device type tensor to numpy")

    def tolist(self):
        return self.cpu().tolist()

    def __format__(self, spec):
        return format(self.detach().cpu(), spec)

    def __repr__(self):
        return f"{_on_host(self)} on {self.device}"

    def __reduce_ex__(self, protocol):
        return _unpickled, (self.detach().cpu(), self.device, self.requires_grad, isinstance(self, torch.nn.Parameter))


def run(operator, *inputs, **options):
    name, tensors = operator._opname, rules.tensors_in([*inputs, *options.values()])
    rules.check_devices(operator, inputs, tensors)
    target = _target(name, tensors, options.get("device"))
    if rules.makes_host_wait(operator, inputs, options, target):
        gpu.waits.append(name)
    gpu.ran[name, tensors[0].dtype if tensors else None] += 1
    is_on_device = target != rules.CPU
    if is_on_device:
        gpu.used.add((target.index, gpu.current))

    host_options = {key: rules.CPU if key == "device" else _on_host(value) for key, value in options.items()}
    kernel = KERNELS.get(name, operator)
    if "nondeterministic_seeded" in rules.tags(operator):
        kernel = gpu.drawing(target.index)(kernel)
    result = kernel(*_on_host(inputs), **host_options)
    if name in gpu.faults:
        result = gpu.faults[name](result)
    if type(result) is torch.Tensor and operator._schema.is_mutable:
        written = options.get("out", inputs[0])
        if (written.shape, written.stride()) != (result.shape, result.stride()):
            raise NotImplementedError(f"the stand-in cannot reshape a tensor in place, as {name} does")
        return written
    return _on_device(result, target) if is_on_device else result


def _target(name, tensors, asked):
    if asked is not None:
        return torch.device(NAME, gpu.index(asked)) if asked.type == NAME else asked
    return tensors[0].device if name == "copy_" else next(tensor.device for tensor in tensors if not tensor.is_cpu)


def _on_host(value):
    if type(value) is DeviceTensor:
        return value.untyped_storage().values
    return [_on_host(item) for item in value] if type(value) in (list, tuple) else value


def _on_device(value, device):
    if isinstance(value, torch._C.TensorBase):
        return DeviceTensor(value, device)
    return type(value)(_on_device(item, device) for item in value) if isinstance(value, list | tuple) else value


def _unpickled(values, device, requires_grad, is_parameter):
    tensor = values.to(device).requires_grad_(requires_grad)
    return torch.nn.Parameter(tensor, requires_grad) if is_parameter else tensor
