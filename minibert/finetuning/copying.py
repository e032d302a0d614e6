"""A run trains a copy of a network in memory, so that one that fails changes nothing. The copy must act as it does."""

import copy
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import MinibertError
from ..fast.known import addition
from ..model.batch import Batch
from ..model.heads import Model, PretrainingModel
from ..runtime import Runtime, evaluating

AnyModel = TypeVar("AnyModel", bound=Model)


def copy_network(network: AnyModel) -> AnyModel:
    """A copy in fp32, with the user's modules, hooks and frozen weights."""
    # PyTorch will not copy a tensor that was computed from weights, as a pruned layer keeps one.
    kept = [value for module in network.modules() for value in vars(module).values() if isinstance(value, Tensor)]
    already_copied = {id(tensor): tensor.detach().clone() for tensor in kept if not tensor.is_leaf}
    copied = copy.deepcopy(network, already_copied)
    # Nor does it copy the hooks on a weight's gradient.
    for weight, original in zip(copied.parameters(), network.parameters(), strict=True):
        for hook in (original._backward_hooks or {}).values():
            weight.register_hook(hook)
    if any(addition(module) for module in network.modules()):
        _check_independent(copied, network)
    copied.float().eval()
    return copied


def copy_back(trained: nn.Module, original: nn.Module) -> None:
    """Give a network all that its copy has learned. Its modules and weights stay the objects that the user holds."""
    for place, module in original.named_modules():
        source = trained.get_submodule(place)
        for name, weight in module.named_parameters(recurse=False):
            weight.data = source.get_parameter(name).data
            weight.grad = None
        for name, buffer in source.named_buffers(recurse=False):
            setattr(module, name, buffer)
        # A fit's options may have changed these settings too.
        for name in ("config", "pooling", "out_features", "p", "dropout"):
            if name in vars(source):
                setattr(module, name, getattr(source, name))


def _check_independent(copied: Model, original: Model) -> None:
    """A function is not copied, so a hook that names one of the original's modules would go on using that."""
    weights = {name: weight for name, weight in original.named_parameters() if weight.requires_grad}
    if not weights:
        return
    device = next(copied.parameters()).device
    batch = Batch.pack([(np.arange(3), np.zeros(3))]).to(device)
    with Runtime.choose(device, "fp32").own_randomness(), evaluating(copied, gradients=True):
        outputs = copied.pooler(copied.encoder(batch)) if isinstance(copied, PretrainingModel) else copied(batch)
        if not outputs.requires_grad:
            return
        gradients = torch.autograd.grad(outputs.sum(), list(weights.values()), allow_unused=True)
    reached = [name for name, gradient in zip(weights, gradients, strict=True) if gradient is not None]
    if reached:
        raise MinibertError(
            f"a hook or forward of yours holds on to {reached[0]}, so the copy that is trained would not learn it: "
            "put a module of your own in that place, or reach it through the module that the hook is given"
        )
