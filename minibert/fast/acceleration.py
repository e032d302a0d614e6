"""The one way in to the speed tricks. With MINIBERT_PLAIN=1 it does nothing, and all still works, only slower."""

import copy
import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar, cast

import numpy as np
from torch import Tensor, nn

from ..errors import warn
from ..model import Encoder, FeedForward, Layer
from ..runtime import Runtime
from . import linears
from .allocator import free_a_large_block
from .compiling import compiled
from .dropout import cheap_dropout
from .filler import filled
from .kernels import choose_kernel, fast_attention, version_of
from .known import HOOK_TABLES, Inert, has_global_hooks, is_as_written, is_known, is_plain, replaced, under_study
from .used_rows import used_rows

AnyModel = TypeVar("AnyModel", bound=nn.Module)


class Twin(NamedTuple):
    """New modules around a model's own parameters, with packed weights and faster kernels."""

    model: nn.Module
    users_parts: list[nn.Module]  # the modules that are not copied, because they are not known


@dataclass(frozen=True)
class Hints:
    """What a caller knows, and the model cannot tell."""

    used_ids: np.ndarray | None = None  # in training: the only word embeddings that get a gradient
    compile: bool = False  # in training: the user has asked for torch.compile
    packed: dict[Hashable, Twin] = field(default_factory=dict)  # keeps the twin, if no one can edit the model


@contextmanager
def accelerated(model: AnyModel, runtime: Runtime, *, training: bool, hints: Hints | None = None) -> Iterator[AnyModel]:
    """Yields what to call in place of `model`.

    For training, that is the model itself, with faster functions behind its modules until the block ends.
    For prediction it is a twin with packed weights, so that threads can share the model.
    A layer that is not just as `model/` wrote it gets a faster attention kernel, and nothing else.
    """
    hints = hints or Hints()
    encoders = [module for module in model.modules() if isinstance(module, Encoder)]
    is_studied = any(encoder in under_study.get() for encoder in encoders)
    if runtime.is_cpu and not is_plain():
        free_a_large_block()
    with ExitStack() as undo:
        if is_plain() or (is_studied and training):
            yield model
        elif has_global_hooks():
            _warn_of_layers_in_fp32(runtime, [model])
            undo.enter_context(fast_attention(model))
            yield model
        elif training:
            for encoder in encoders:
                _speed_up_training(encoder, runtime, hints, undo)
            undo.enter_context(fast_attention(model))
            yield model
        elif is_studied:
            yield _studied_twin(model, runtime, hints, undo)
        else:
            twin = _kept_twin(model, runtime, hints)
            for part in twin.users_parts:
                undo.enter_context(fast_attention(part))
            yield cast(AnyModel, twin.model)


def _speed_up_training(encoder: Encoder, runtime: Runtime, hints: Hints, undo: ExitStack) -> None:
    if "is_accelerated" in vars(encoder):  # A block around this one has done it.
        return
    undo.enter_context(replaced(encoder, "is_accelerated", True))

    def replace_forward(module: nn.Module, function: Callable[..., Tensor], *arguments: object) -> None:
        undo.enter_context(replaced(module, "forward", Inert(function, module, *arguments)))

    def speed_up_parts(parent: nn.Module) -> None:
        product = linears.for_training(runtime)
        for module in parent.modules():
            if type(module) is nn.Dropout and runtime.is_cpu:
                replace_forward(module, cheap_dropout)
            if type(module) is nn.Linear and product:
                replace_forward(module, product)

    for layer in encoder.modules():
        if not isinstance(layer, Layer) or not is_as_written(layer):
            continue
        kernel = choose_kernel(layer.attention, runtime, training=True)
        undo.enter_context(replaced(layer.attention, "kernel", kernel))
        speed_up_parts(layer)
        if hints.compile and runtime.is_cuda_like:
            forward = compiled(runtime, type(layer).forward)
            if forward.works_for(layer, is_last=layer is encoder.layers[-1]):
                replace_forward(layer, forward)

    if runtime.is_cpu and is_as_written(encoder):
        speed_up_parts(encoder.embeddings)
        # Every CPU fills its batches, so that a seed draws the same masks on each.
        replace_forward(encoder, filled, 16)
        table = encoder.embeddings.word.weight
        if hints.used_ids is not None and table.requires_grad and not table._backward_hooks:
            undo.enter_context(used_rows(encoder.embeddings, hints.used_ids))


def _studied_twin(model: AnyModel, runtime: Runtime, hints: Hints, undo: ExitStack) -> AnyModel:
    """The twin, under the same study as the model. If it cannot show all that is asked for, the model itself runs."""
    encoder = cast(Encoder, model.encoder)
    twin = cast(AnyModel, _kept_twin(model, runtime, hints).model)
    if twin is model or not is_as_written(encoder):  # The two share a user's parts, which would be changed twice.
        return model
    on_twin_too = under_study.get()[encoder]
    has_every_value = undo.enter_context(on_twin_too(cast(Encoder, twin.encoder)))
    return twin if has_every_value else model


def _kept_twin(model: nn.Module, runtime: Runtime, hints: Hints) -> Twin:
    # A twin may bypass `FeedForward.forward`, having judged it by what it computed when the twin was made.
    key = (runtime, version_of(FeedForward.forward))
    twin = hints.packed.get(key)
    if twin is None:
        hints.packed.clear()
        users_parts: list[nn.Module] = []
        twin = Twin(_copy_known(model, runtime, users_parts), users_parts)
        _warn_of_layers_in_fp32(runtime, users_parts)
        hints.packed[key] = twin
    return twin


def _copy_known(module: nn.Module, runtime: Runtime, users_parts: list[nn.Module]) -> nn.Module:
    """The twin of a module. One that is not known stays the user's own, and is added to `users_parts`."""
    can_copy = is_as_written(module) if isinstance(module, Layer) else is_known(module)
    if not can_copy:
        users_parts.append(module)
        return module

    twin = copy.copy(module)
    vars(twin).pop("forward", None)  # A run that is scoring its dev split has put its own there.
    vars(twin).update({table: OrderedDict() for table in HOOK_TABLES})  # A study hooks each of the two on its own.
    twin._modules = {
        name: None if child is None else _copy_known(child, runtime, users_parts)
        for name, child in module._modules.items()
    }
    if isinstance(twin, Layer):
        twin.attention.kernel = choose_kernel(twin.attention, runtime, training=False)
        linears.pack(twin, runtime)
    if isinstance(twin, Encoder) and linears.builds_kernels(runtime) and is_as_written(module):
        # It gets a copy of the twin, which would otherwise keep itself and its packed weights alive.
        vars(twin)["forward"] = functools.partial(filled, copy.copy(twin), 8)
    return twin


def _warn_of_layers_in_fp32(runtime: Runtime, users_parts: list[nn.Module]) -> None:
    if not runtime.int8:
        return
    count = sum(isinstance(module, Layer) for part in users_parts for module in part.modules())
    if count:
        warn(
            f"int8 is left out of {count} of the layers, which run in fp32: they have a module or a hook of your own "
            "in or around them"
        )
