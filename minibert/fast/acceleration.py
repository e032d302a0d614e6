"""The one way in to the speed tricks. With MINIBERT_PLAIN=1 it does nothing, and all still works, only slower."""

import copy
import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from torch import nn

from ..model import Encoder, Layer
from ..runtime import Runtime
from . import linears
from .compiling import compiled
from .cpu_layers import cheap_dropout
from .filler import filled
from .kernels import choose_kernel
from .known import Inert, is_as_written, is_known, is_off, replaced
from .used_rows import used_rows

AnyModel = TypeVar("AnyModel", bound=nn.Module)


@dataclass(frozen=True)
class Hints:
    """What a caller knows, and the model cannot tell."""

    used_ids: np.ndarray | None = None  # in training: the only word embeddings that get a gradient
    compile: bool = False  # in training: the user has asked for torch.compile
    packed: dict[Runtime, Any] = field(default_factory=dict)  # keeps the packed weights, if no one can edit the model


@contextmanager
def accelerated(model: AnyModel, runtime: Runtime, *, training: bool, hints: Hints | None = None) -> Iterator[AnyModel]:
    """Yields what to call in place of `model`. Only parts that are just as `model/` wrote them are sped up.

    For training, that is the model itself, with faster functions behind its modules until the block ends.
    For prediction it is a twin with packed weights, so that threads can share the model.
    """
    hints = hints or Hints()
    encoders = [module for module in model.modules() if isinstance(module, Encoder)]
    if any(map(is_off, encoders)):
        yield model
    elif training:
        with ExitStack() as undo:
            for encoder in encoders:
                _speed_up_training(encoder, runtime, hints, undo)
            yield model
    else:
        if (twin := hints.packed.get(runtime)) is None:
            hints.packed.clear()
            hints.packed[runtime] = twin = _twin(model, runtime)
        yield twin


def _speed_up_training(encoder: Encoder, runtime: Runtime, hints: Hints, undo: ExitStack) -> None:
    if vars(encoder).get("is_accelerated"):  # by a block around this one
        return

    def stand_in(module: nn.Module, name: str, *function: Any) -> None:
        undo.enter_context(replaced(module, name, Inert(*function)))

    undo.enter_context(replaced(encoder, "is_accelerated", True))
    product = linears.for_training(runtime)
    for layer in (module for module in encoder.modules() if type(module) is Layer and is_as_written(module)):
        stand_in(layer.attention, "kernel", choose_kernel(layer.attention, runtime, training=True))
        if runtime.is_cpu:
            stand_in(layer.dropout, "forward", cheap_dropout, layer.dropout)
        for linear in (module for module in layer.modules() if product and type(module) is nn.Linear):
            stand_in(linear, "forward", product, linear)
        if hints.compile and runtime.is_cuda_like and (forward := compiled(layer, runtime)):
            stand_in(layer, "forward", forward, layer)
    if runtime.is_cpu and is_as_written(encoder):
        stand_in(encoder.embeddings.dropout, "forward", cheap_dropout, encoder.embeddings.dropout)
        stand_in(encoder, "forward", filled, encoder, 16)  # on every CPU, so that a seed draws the same masks on each
        if hints.used_ids is not None and encoder.embeddings.word.weight.requires_grad:
            undo.enter_context(used_rows(encoder.embeddings, hints.used_ids))


def _twin(module: Any, runtime: Runtime) -> Any:
    """New modules around the same parameters. One that we do not know, or that has a hook, stays the user's own."""
    if not is_known(module) or type(module) is Layer and not is_as_written(module):
        return module
    twin = copy.copy(module)
    vars(twin).pop("forward", None)
    twin._modules = {name: _twin(child, runtime) for name, child in module._modules.items()}
    if type(module) is Layer:
        twin.attention.kernel = Inert(choose_kernel(module.attention, runtime, training=False))
        linears.pack(twin, runtime)
    if type(module) is Encoder and linears.builds_kernels(runtime) and is_as_written(module):
        twin.forward = functools.partial(filled, copy.copy(twin), 8)  # a copy, or the twin would keep itself alive
    return twin
