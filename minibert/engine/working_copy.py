"""The same model with faster parts swapped in. The original stays plain, in fp32, for study and for saving."""

import copy
import functools
from collections.abc import Iterator
from typing import Any, TypeVar, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..model.attention import Attention, Kernel, fused
from ..model.heads import Model
from .cpu_attention import by_length, grouped
from .cpu_layers import CheapDropout, OneDnnLinear, PackedLinear, has_onednn, trains_faster_with_onednn
from .flash import checked_flash
from .int8 import int8_linear
from .runtime import Runtime

AnyModel = TypeVar("AnyModel", bound=Model)


class HalfLinear(nn.Module):
    """Keeps its weights in half precision, where autocast would convert them at every step."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = nn.Parameter(linear.weight.detach().to(dtype))
        self.bias = nn.Parameter(linear.bias.detach().to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.to(self.weight.dtype), self.weight, self.bias)


class UsedRows(nn.Module):
    """The word embeddings that the training data use. The others get no gradient, so they need no optimizer."""

    def __init__(self, embedding: nn.Embedding, used_ids: np.ndarray) -> None:
        super().__init__()
        self.used = torch.from_numpy(used_ids)  # in rising order
        self.initial = embedding.weight.detach().clone()
        self.weight = nn.Parameter(self.initial[self.used])

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(torch.searchsorted(self.used, ids), self.weight)

    def whole_table(self, decay: Tensor) -> Tensor:
        """`decay` is the factor by which weight decay alone has shrunk a weight so far."""
        return (self.initial * decay).index_copy_(0, self.used, self.weight.detach())


def for_training(model: AnyModel, runtime: Runtime, used_ids: np.ndarray | None) -> AnyModel:
    """Parameters keep their names and order. Those left in fp32 are shared with `model`."""
    working = _share(model, _choose_kernel(model, runtime, grouped))
    working.train()
    for name, linear in _linears(working):
        if runtime.dtype != torch.float32:
            _swap(working, name, HalfLinear(linear, runtime.dtype))
        elif runtime.is_cpu and trains_faster_with_onednn():
            _swap(working, name, OneDnnLinear(linear))
    if runtime.is_cpu:
        for name, module in list(working.named_modules()):
            if isinstance(module, nn.Dropout):
                _swap(working, name, CheapDropout(module.p))
        if used_ids is not None:
            _swap(working, "encoder.embeddings.word", UsedRows(model.encoder.embeddings.word, used_ids))
    return working


def wrap_layers(working: Model, *, compiled: bool, checkpointed: bool) -> None:
    for layer in cast(Any, working.encoder.layers):
        if compiled:  # fuses dropout, sums, LayerNorm and casts; layers share one compilation, for any token count
            layer.forward = torch.compile(layer.forward, dynamic=True)
        if checkpointed:  # keeps only the layer's input, and runs the layer again during the backward pass
            layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)


def for_prediction(model: AnyModel, runtime: Runtime) -> AnyModel:
    working = _share(model, _choose_kernel(model, runtime, by_length))
    working.eval()
    is_full = runtime.dtype == torch.float32
    can_pack = runtime.is_cpu and has_onednn() and (is_full or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    for name, linear in _linears(working):
        if runtime.int8:
            _swap(working, name, int8_linear(linear))
        elif can_pack:
            gelu = name.endswith("expand") and model.config.activation == "gelu"
            _swap(working, name, PackedLinear(linear, runtime.dtype, gelu))
            if gelu:
                _swap(working, name.replace("expand", "activation"), nn.Identity())
        elif not is_full:
            _swap(working, name, HalfLinear(linear, runtime.dtype))
    return working


def _choose_kernel(model: Model, runtime: Runtime, on_cpu: Kernel) -> Kernel:
    if runtime.is_cuda and runtime.dtype != torch.float32:
        return checked_flash(runtime.device, runtime.dtype, model.config.hidden_size // model.config.heads)
    return on_cpu if runtime.is_cpu else fused


def _share(model: AnyModel, kernel: Kernel) -> AnyModel:
    """New modules around the same parameters."""
    working = copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})
    for module in working.modules():
        if isinstance(module, Attention):
            module.kernel = kernel
    return working


def _linears(model: Model) -> Iterator[tuple[str, nn.Linear]]:
    modules = list(model.encoder.named_modules(prefix="encoder"))
    return ((name, module) for name, module in modules if isinstance(module, nn.Linear))


def _swap(model: nn.Module, name: str, module: nn.Module) -> None:
    model.set_submodule(name, module, strict=True)
