"""Makes the stand-in known to PyTorch. That changes the whole process, and cannot be undone."""

import functools

import torch
from torch.optim.optimizer import _foreach_supported_types as optimizer_types
from torch.utils._foreach_utils import _foreach_supported_types as clipping_types
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from tests.device.gpu import NAME, gpu
from tests.device.tensor import DeviceTensor, run

aten = torch.ops.aten
FACTORIES = (aten.empty.memory_format, aten.empty_strided.default, aten.arange.default, aten.arange.start_step)
# Of CUDA's lists in ATen/autocast_mode.h, what a BERT and its losses meet.
IN_HALF = (aten.linear, aten.matmul, aten.mm, aten.bmm, aten.addmm, aten.scaled_dot_product_attention)
IN_FP32 = (
    *(aten.layer_norm.default, aten.softmax.int, aten.log_softmax.int, aten.sum.default, aten.sum.dim_IntList),
    *(aten.nll_loss.default, aten.binary_cross_entropy_with_logits.default, aten.mse_loss.default),
)
AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)


@functools.cache  # also keeps the libraries alive, and their kernels with them
def register():
    _setup_privateuseone_for_python_backend(NAME, gpu)
    kernels, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    for operator in FACTORIES:
        kernels.impl(operator, functools.partial(run, operator), "PrivateUse1")
    kernels.impl("_copy_from", _copy_from, "PrivateUse1")  # `torch.tensor` goes past a subclass
    others.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for operator in (*(each.default for each in IN_HALF), *IN_FP32):
        kernels.impl(operator, functools.partial(_autocast, operator), "AutocastPrivateUse1")

    # As on CUDA, a parameter stays the same object when it moves, and many are clipped in one operation.
    torch.__future__.set_swap_module_params_on_conversion(True)
    optimizer_types.append(DeviceTensor)
    clipping_types.append(DeviceTensor)
    torch.Tensor.pin_memory, torch.Tensor.is_pinned = _pinned, lambda tensor: hasattr(tensor, "pinned")
    # A backend in Python gets a thread for the backward passes of its first device only.
    torch.autograd.backward = torch.autograd.set_multithreading_enabled(False)(torch.autograd.backward)
    torch.autograd.grad = torch.autograd.set_multithreading_enabled(False)(torch.autograd.grad)
    return kernels, others


def _copy_from(source, target, non_blocking=False):
    return run(aten.copy_.default, target, source, non_blocking)


def _autocast(operator, *inputs, **options):
    dtype = torch.float32 if operator in IN_FP32 else torch.get_autocast_dtype(NAME)
    with torch._C._ExcludeDispatchKeyGuard(AUTOCAST):
        cast = [x.to(dtype) if isinstance(x, DeviceTensor) and x.is_floating_point() else x for x in inputs]
        return operator(*cast, **options)


def _pinned(tensor):
    copy = tensor.clone()
    copy.pinned = True
    return copy
