"""A way to see or change the encoder's named values as they pass, through forward hooks.

Nothing is attached outside a `with` block, so the model pays nothing for being open to study. Inside one, all threads
share the hooks, but each hook looks up what the calling thread has asked for.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..fast.kernels import fast_attention
from ..fast.known import Inert, replaced, under_study
from ..model import attention
from ..model.batch import Batch
from ..model.encoder import Encoder
from ..runtime import shared
from .values import (
    KERNEL,
    KERNEL_VALUES,
    LAYER_VALUES,
    WATCHED,
    Call,
    is_as_named,
    is_by_head,
    module_path,
    unknown_value,
    value_names,
)

Change = Callable[[Tensor], Tensor]  # is shown a value, and returns the one to go on with


class Request(NamedTuple):
    """What one `tapped` block has asked for."""

    encoder: Encoder
    changes: Mapping[str, Change]
    skipped: frozenset[int]
    misnamed: set[str] | None


_requests: ContextVar[tuple[Request, ...]] = ContextVar("requests", default=())  # this thread's, the outermost first


@contextmanager
def tapped(
    encoder: Encoder,
    changes: Mapping[str, Change],
    skipped: frozenset[int] = frozenset(),
    *,
    misnamed: set[str] | None = None,
) -> Iterator[None]:
    """Pass each named value through its function, and skip some layers. Of nested blocks, the outer acts first.

    Only running a layer shows whether a value is what its name says. If it is not, the layer raises an error; or, if
    a set is given as `misnamed`, adds the name to it.
    """
    check_reachable(encoder, list(changes))
    requests = _requests.set((*_requests.get(), Request(encoder, changes, skipped, misnamed)))
    studied = under_study.set((*under_study.get(), encoder))
    try:
        with fast_attention(encoder), shared(_attach, encoder):
            yield
    finally:
        _requests.reset(requests)
        under_study.reset(studied)


def reachable(encoder: Encoder) -> dict[str, nn.Module]:
    """The module that gives each value. A module or a kernel of the user's own may have no place for some values."""
    modules = dict(encoder.named_modules(remove_duplicate=False))
    places = Counter(modules.values())
    found = {}
    for name in value_names(len(encoder.layers)):
        module = modules.get(module_path(name))
        if module is None or places[module] > 1:  # A hook could not tell for which place a shared module runs.
            continue
        # `explicit` names the values inside attention, so it must compute what the module's kernel does.
        kernel = getattr(module, "kernel", None)
        if not is_by_head(name) or kernel in (attention.explicit, attention.fused) or isinstance(kernel, Inert):
            found[name] = module
    return found


def check_reachable(encoder: Encoder, names: list[str]) -> None:
    known = reachable(encoder)
    for name in names:
        if name not in known:
            raise unknown_value(name, len(encoder.layers))


def by_sequence(name: str, seen: list[Tensor], lengths: tuple[int, ...]) -> list[Tensor]:
    """Each sequence's value, from all that a tap saw of one batch. A fast path may add filler after the sequences."""
    if is_by_head(name):
        return seen[: len(lengths)]
    return list(seen[0][: sum(lengths)].split(lengths))


def _attach(encoder: Encoder) -> ExitStack:
    """Hook every value. A module's hooks run in the order in which they are registered here."""
    undo = ExitStack()
    undo.enter_context(replaced(encoder, "forward", Inert(_all_rows, encoder, encoder.forward)))
    for index, layer in enumerate(encoder.layers):
        undo.enter_context(layer.register_forward_hook(Inert(_skip_hook, encoder, index)))

    modules = reachable(encoder)
    for name, module in modules.items():
        if not is_by_head(name):
            undo.enter_context(module.register_forward_hook(Inert(_change_hook, encoder, name)))

    for index, layer in enumerate(encoder.layers):
        watch = LayerWatch(encoder, index)
        undo.enter_context(layer.register_forward_pre_hook(Inert(watch.begin)))
        for path in WATCHED:
            with suppress(AttributeError):  # A layer of the user's may have no such module.
                undo.enter_context(layer.get_submodule(path).register_forward_hook(Inert(watch.record, path)))
        undo.enter_context(layer.register_forward_hook(Inert(watch.check)))
        if f"layers.{index}.heads" in modules:
            module = modules[f"layers.{index}.heads"]
            undo.enter_context(replaced(module, "kernel", Inert(watch.kernel, module.kernel)))
    return undo


def _requests_for(encoder: Encoder) -> list[Request]:
    return [request for request in _requests.get() if request.encoder is encoder]


def _changed(encoder: Encoder, name: str, value: Tensor) -> Tensor:
    for request in _requests_for(encoder):
        if name in request.changes:
            value = request.changes[name](value)
    return value


def _change_hook(encoder: Encoder, name: str, _module: nn.Module, _inputs: tuple, output: Tensor) -> Tensor:
    return _changed(encoder, name, output)


def _skip_hook(encoder: Encoder, index: int, _layer: nn.Module, inputs: tuple, output: Tensor) -> Tensor:
    is_skipped = any(index in request.skipped for request in _requests_for(encoder))
    return inputs[0] if is_skipped else output


def _all_rows(encoder: Encoder, forward: Callable[..., Tensor], batch: Batch, rows: Tensor | None = None) -> Tensor:
    """Compute the whole last layer, so that its values have the same shapes as the other layers'."""
    if rows is not None and encoder in under_study.get():
        return forward(batch)[rows]
    return forward(batch, rows)


class LayerWatch:
    """Records what the modules of one layer are given, and checks that the values asked for are as they are named."""

    def __init__(self, encoder: Encoder, index: int) -> None:
        self.encoder = encoder
        self.names = {kind: f"layers.{index}.{kind}" for kind in (*KERNEL_VALUES, *LAYER_VALUES)}
        self.calls: dict[int, dict[str, list[Call]]] = {}  # of each thread that is now inside the layer

    def begin(self, _layer: nn.Module, _inputs: tuple) -> None:
        self.calls.pop(threading.get_ident(), None)  # An error may have ended the last pass early.
        if self._asked():
            self.calls[threading.get_ident()] = defaultdict(list)

    def record(self, path: str, _module: object, inputs: tuple, output: Tensor) -> None:
        calls = self.calls.get(threading.get_ident())
        if calls is not None:
            calls[path].append(Call(inputs[0] if inputs else None, output))

    def check(self, _layer: nn.Module, _inputs: tuple, _output: Tensor) -> None:
        calls = self.calls.pop(threading.get_ident(), {})
        for kind, request in self._asked():
            if is_as_named(kind, calls):
                continue
            if request.misnamed is None:
                raise unknown_value(self.names[kind], len(self.encoder.layers))
            request.misnamed.add(self.names[kind])

    def kernel(self, usual: attention.Kernel, qkv: Tensor, batch: Batch, dropout: float, **window: int) -> Tensor:
        """Runs `explicit` if a value on the way to the heads is asked for, since no other kernel shows them."""
        asked = {kind for kind, _ in self._asked() if kind in KERNEL_VALUES}
        if not asked:
            return usual(qkv, batch, dropout, **window)

        def tap(kind: str, value: Tensor) -> Tensor:
            return _changed(self.encoder, self.names.get(kind, kind), value)

        if asked == {"heads"}:  # A fast kernel keeps no [length, length] weights, for which a long text has no room.
            sequences = usual(qkv, batch, dropout, **window).split(batch.lengths)  # each [length, heads, head_size]
            heads = torch.cat([tap("heads", each.transpose(0, 1)).transpose(0, 1) for each in sequences])
        else:
            heads = attention.explicit(qkv, batch, dropout, tap, **window)
        self.record(KERNEL, usual, (qkv,), heads)
        return heads

    def _asked(self) -> list[tuple[str, Request]]:
        """The kinds of this layer's values that this thread has asked for, each with its request."""
        requests = _requests_for(self.encoder)
        return [(kind, request) for request in requests for kind, name in self.names.items() if name in request.changes]
