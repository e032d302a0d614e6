"""Which modules a trick may touch, and how it touches them without leaving a trace.

A module is known if it has one of the exact types that `model/` uses, and nobody has hooked or changed it.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import MappingProxyType

import torch
from torch import nn

from .. import model
from ..model import attention, modern
from ..model.attention import explicit, fused
from .used_rows import UsedRows

NETWORKS = (model.PretrainingModel, model.ClassifierModel, model.TaggerModel, model.Encoder)
PARTS = (model.Embeddings, model.Layer, model.Attention, model.FeedForward, model.MaskedLanguageHead, model.Pooler)
MODERN_PARTS = (
    modern.ModernEncoder,
    modern.ModernLayer,
    modern.WordEmbeddings,
    modern.RotaryAttention,
    modern.Gated,
    modern.ModernHead,
    modern.ModernMaskedLanguageHead,
)
PYTORCHS = (nn.ModuleList, nn.Embedding, nn.Linear, nn.LayerNorm, nn.Dropout, nn.Identity)
ACTIVATIONS = (nn.GELU, nn.ReLU, nn.SiLU)
KNOWN_TYPES = {*NETWORKS, *PARTS, *MODERN_PARTS, *PYTORCHS, *ACTIVATIONS, UsedRows}
HOOK_TABLES = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")

# The encoders whose inner values this thread is reading or changing. Each has a function that is given its twin, and
# opens a block in which the same is done to that. The block yields False if the twin has no place for some value.
OnTwin = Callable[[model.Encoder], AbstractContextManager[bool]]
under_study: ContextVar[Mapping[model.Encoder, OnTwin]] = ContextVar("under_study", default=MappingProxyType({}))


class Inert(functools.partial):
    """Marks a hook, kernel or `forward` as minibert's own, so that it is not taken for a user's."""


def is_plain() -> bool:
    """The switch that turns every trick off."""
    return os.environ.get("MINIBERT_PLAIN", "") not in ("", "0")


def has_global_hooks() -> bool:
    """Whether a hook is registered for all of the process's modules at once."""
    return any(getattr(nn.modules.module, f"_global{table}") for table in HOOK_TABLES)


def is_our_kernel(kernel: object) -> bool:
    """Whether it is a kernel of `model/attention.py`, as imported or as patched since."""
    return kernel in (explicit, fused, attention.explicit, attention.fused)


def addition(module: nn.Module) -> str | None:
    """What a user has attached to this one module, if anything."""
    own = vars(module).copy()  # Another thread may be changing it.
    hooks = [hook for table in HOOK_TABLES for hook in list(own[table].values())]
    if not all(isinstance(hook, Inert) for hook in hooks):
        return "a hook"
    if "forward" in own and not isinstance(own["forward"], Inert):
        return "a forward of its own"
    if "kernel" in own and not isinstance(own["kernel"], Inert) and not is_our_kernel(own["kernel"]):
        return "a kernel of its own"
    return None


def is_known(module: nn.Module) -> bool:
    if type(module) not in KNOWN_TYPES or addition(module):
        return False
    if type(module) is nn.Linear:
        return module.weight.dtype == torch.float32
    return True


def is_as_written(module: nn.Module) -> bool:
    """Whether a module and everything in it are known."""
    return all(is_known(part) for part in module.modules())


# For each attribute that is replaced now: its own value, and then each open block's. The last one is in force.
_replacements: dict[tuple[nn.Module, str], dict[object, object]] = {}
_replacements_lock = threading.RLock()
_ABSENT = object()


@contextmanager
def replaced(module: nn.Module, name: str, value: object) -> Iterator[None]:
    """Give one module another attribute, or method, for the length of a block. Blocks may end in any order."""
    own = vars(module)
    block = object()
    with _replacements_lock:
        values = _replacements.setdefault((module, name), {"own": own.get(name, _ABSENT)})
        values[block] = own[name] = value
    try:
        yield
    finally:
        with _replacements_lock:
            del values[block]
            *earlier, latest = values.values()
            if latest is _ABSENT:
                del own[name]
            else:
                own[name] = latest
            if not earlier:
                del _replacements[module, name]
