"""Which modules a trick may touch: those whose exact types we know, and that nobody has hooked or changed."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import nn

from .. import model
from ..model.attention import fused
from .used_rows import UsedRows

KNOWN = {
    *(model.PretrainingModel, model.ClassifierModel, model.TaggerModel, model.MaskedLanguageHead, model.Pooler),
    *(model.Encoder, model.Embeddings, model.Layer, model.Attention, model.FeedForward, UsedRows),
    *(nn.ModuleList, nn.Embedding, nn.Linear, nn.LayerNorm, nn.Dropout, nn.GELU, nn.ReLU, nn.SiLU),
}
HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
under_study: ContextVar[tuple[model.Encoder, ...]] = ContextVar("under_study", default=())
_entered: dict[tuple, tuple[int, ExitStack]] = {}  # the number of open blocks, and what undoes their change
_lock = threading.RLock()


class Inert(functools.partial):
    """A hook, kernel or `forward` of our own, which changes no result outside a block that studies the model."""


def is_plain() -> bool:
    """The switch that turns every trick off."""
    return os.environ.get("MINIBERT_PLAIN", "") not in ("", "0")


def is_off(encoder: model.Encoder) -> bool:
    has_global_hooks = any(getattr(nn.modules.module, f"_global{name}") for name in HOOKS)
    return is_plain() or has_global_hooks or encoder in under_study.get()


def addition(module: nn.Module) -> str | None:
    """What a user has attached to this one module, if anything."""
    own = vars(module)
    if any(not isinstance(hook, Inert) for name in HOOKS for hook in list(own[name].values())):
        return "a hook"
    for name, usual in (("forward", None), ("kernel", fused)):
        if (given := own.get(name, usual)) is not usual and not isinstance(given, Inert):
            return f"a {name} of its own"
    return None


def is_known(module: nn.Module) -> bool:
    if type(module) not in KNOWN or addition(module):
        return False
    if type(module) is nn.Linear:
        return module.bias is not None and module.weight.dtype == torch.float32
    return True


def is_as_written(module: nn.Module) -> bool:
    return all(map(is_known, module.modules()))


@contextmanager
def shared(change: Callable[[Any], AbstractContextManager], module: nn.Module) -> Iterator[None]:
    """`with change(module)`, for blocks that overlap on several threads: the first enters, and the last leaves."""
    key = change, module
    with _lock:
        blocks, undo = _entered.get(key) or (0, ExitStack())
        if not blocks:
            undo.enter_context(change(module))
        _entered[key] = blocks + 1, undo
    try:
        yield
    finally:
        with _lock:
            if blocks := _entered.pop(key)[0] - 1:
                _entered[key] = blocks, undo
            else:
                undo.close()


@contextmanager
def replaced(module: nn.Module, name: str, value: Any) -> Iterator[None]:
    """Give one module another attribute, or method, for the length of a block."""
    own, missing = vars(module), object()
    before, own[name] = own.get(name, missing), value
    try:
        yield
    finally:
        if before is missing:
            del own[name]
        else:
            own[name] = before
