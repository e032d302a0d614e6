"""A way to see or change the encoder's named values as they pass, through forward hooks.

Nothing is attached outside a `with` block, so the model pays nothing for being open to study. Inside one, all threads
share the hooks, but each hook looks up what the calling thread has asked for.
"""

import functools
import inspect
import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from ..fast.filler import without_filler
from ..fast.kernels import fast_attention
from ..fast.known import Inert, addition, is_our_kernel, replaced, under_study
from ..model import attention
from ..model.attention import Kernel
from ..model.batch import Batch
from ..model.encoder import Encoder
from ..runtime import shared
from .values import (
    EMBEDDING_VALUES,
    KERNEL,
    KERNEL_VALUES,
    LAYER_VALUES,
    MIXED,
    WATCHED,
    Call,
    is_as_named,
    kind_of,
    module_path,
    unknown_value,
    value_names,
)

# It is shown a value, and returns the one to go on with. The value may be that of several texts: tokens are the last
# dimension but one. From "query" to "weights" it is always one sequence's.
Change = Callable[[Tensor], Tensor]


class ByText(NamedTuple):
    """A change that is shown one text's value at a time, in the order of the batch."""

    change: Change

    def apply(self, value: Tensor, lengths: tuple[int, ...]) -> Tensor:
        if lengths == (value.shape[-2],):
            return self.change(value)
        *texts, filler = value.tensor_split(list(itertools.accumulate(lengths)), dim=-2)
        return torch.cat([*map(self.change, texts), filler], dim=-2)


class Request(NamedTuple):
    """What one `tapped` block has asked for."""

    encoder: Encoder
    changes: Mapping[str, Change | ByText]
    skipped: frozenset[int]
    misnamed: set[str] | None


_requests: ContextVar[tuple[Request, ...]] = ContextVar("requests", default=())  # this thread's, the outermost first
_encoders_batch: ContextVar[Batch | None] = ContextVar("encoders_batch", default=None)


@contextmanager
def tapped(
    encoder: Encoder,
    changes: Mapping[str, Change | ByText],
    skipped: frozenset[int] = frozenset(),
    *,
    misnamed: set[str] | None = None,
) -> Iterator[None]:
    """Pass each named value through its function, and skip some layers. Of nested blocks, the outer acts first.

    Only running a layer shows whether a value is what its name says. If it is not, the layer raises an error; or, if
    a set is given as `misnamed`, adds the name to it.
    """
    check_reachable(encoder, list(changes))
    with _requesting(encoder, [Request(encoder, changes, skipped, misnamed)]):
        yield


@contextmanager
def _requesting(encoder: Encoder, requests: list[Request]) -> Iterator[None]:
    earlier = _requests.set((*_requests.get(), *requests))
    studied = under_study.set({**under_study.get(), encoder: functools.partial(_on_twin_too, encoder)})
    try:
        with fast_attention(encoder), shared(_attach, encoder):
            yield
    finally:
        _requests.reset(earlier)
        under_study.reset(studied)


@contextmanager
def _on_twin_too(encoder: Encoder, twin: Encoder) -> Iterator[bool]:
    """Ask the same of the twin that predicts for an encoder. Yields False if its packed weights hide a value."""
    requests = [request._replace(encoder=twin) for request in _requests_for(encoder)]
    if {name for request in requests for name in request.changes} <= reachable(twin).keys():
        with _requesting(twin, requests):
            yield True
    else:
        yield False


def reachable(encoder: Encoder) -> dict[str, nn.Module]:
    """The module that gives each value. A module of the user's own may have no place for some values."""
    modules = dict(encoder.named_modules(remove_duplicate=False))
    places = Counter(modules.values())
    found = {}
    for name in value_names(len(encoder.layers)):
        module = modules.get(module_path(name))
        if module is None or places[module] > 1:  # A hook could not tell for which place a shared module runs.
            continue
        if kind_of(name) in KERNEL_VALUES and not hasattr(module, "kernel"):
            continue
        if kind_of(name) == "head_outputs" and (type(module).forward is not nn.Linear.forward or addition(module)):
            continue
        found[name] = module
    return found


def check_reachable(encoder: Encoder, names: list[str]) -> None:
    known = reachable(encoder)
    for name in names:
        if name not in known:
            raise unknown_value(name, len(encoder.layers))


def _attach(encoder: Encoder) -> ExitStack:
    undo = ExitStack()
    modules = reachable(encoder)
    _wrap(encoder, "forward", functools.partial(_encode, encoder), undo)
    Watch(encoder, "embeddings", EMBEDDING_VALUES).attach(encoder.embeddings, modules, undo)
    for index, layer in enumerate(encoder.layers):
        undo.enter_context(layer.register_forward_hook(Inert(_skip_hook, encoder, index)))
        Watch(encoder, f"layers.{index}", (*KERNEL_VALUES, *LAYER_VALUES)).attach(layer, modules, undo)
    return undo


def _wrap(module: nn.Module, name: str, function: Callable[..., Tensor], undo: ExitStack) -> None:
    """Put `function` in place of one of a module's own, which becomes its first argument."""
    wrapper = functools.partial if addition(module) else Inert  # What a user has added must still show.
    undo.enter_context(replaced(module, name, wrapper(function, getattr(module, name))))


def _requests_for(encoder: Encoder) -> list[Request]:
    return [request for request in _requests.get() if request.encoder is encoder]


def _skip_hook(encoder: Encoder, index: int, _layer: nn.Module, inputs: tuple, output: Tensor) -> Tensor:
    is_skipped = any(index in request.skipped for request in _requests_for(encoder))
    return inputs[0] if is_skipped else output


def _encode(encoder: Encoder, forward: Callable[..., Tensor], batch: Batch, rows: Tensor | None = None) -> Tensor:
    outer = _encoders_batch.set(batch)
    try:
        if rows is not None and _needs_all_rows(encoder):
            return forward(batch)[rows]
        return forward(batch, rows)
    finally:
        _encoders_batch.reset(outer)


def _needs_all_rows(encoder: Encoder) -> bool:
    """After its kernel, the last layer computes only the rows that a head reads. But a value has one for each token."""
    names = {f"layers.{len(encoder.layers) - 1}.{kind}" for kind in LAYER_VALUES}
    for request in _requests_for(encoder):
        is_skipped = any(encoder.layers[index] is encoder.layers[-1] for index in request.skipped)
        if is_skipped or not names.isdisjoint(request.changes):
            return True
    return False


class Pass(NamedTuple):
    """One thread's run through the embeddings, or through a layer."""

    batch: Batch | None  # A layer of the user's that treats each token alone may be given none.
    calls: dict[str, list[Call]]  # by each module's path


class Watch:
    """The hooks of the embeddings, or of one layer. They change its values, and check that each is as it is named."""

    def __init__(self, encoder: Encoder, place: str, kinds: Iterable[str]) -> None:
        self.encoder = encoder
        self.names = {kind: f"{place}.{kind}" for kind in kinds}
        self.passes: dict[int, Pass] = {}  # of each thread that is now inside the part, and has asked for a value

    def attach(self, part: nn.Module, modules: Mapping[str, nn.Module], undo: ExitStack) -> None:
        """A module's hooks run in the order in which they are registered here."""

        def after(module: nn.Module, hook: Callable[..., Tensor | None], *arguments: str) -> None:
            undo.enter_context(module.register_forward_hook(Inert(hook, *arguments)))

        undo.enter_context(part.register_forward_pre_hook(Inert(self.begin), with_kwargs=True))
        sources = {kind: modules[name] for kind, name in self.names.items() if name in modules}
        for kind, module in sources.items():
            if kind == "heads":
                showing = _showing_kernel(cast(Kernel, module.kernel))
                _wrap(module, "kernel", functools.partial(self.kernel, showing), undo)
                after(module, self.record, MIXED)
            elif kind == "head_outputs":
                after(module, self.change_head_outputs)
            elif kind not in KERNEL_VALUES:
                after(module, self.change_output, kind)
        for path, module in part.named_modules(remove_duplicate=False):
            if path in WATCHED:
                after(module, self.record, path)
        after(part, self.check)
        undo.enter_context(part.register_forward_hook(Inert(self.end), always_call=True))

    def begin(self, _part: nn.Module, inputs: tuple, named: dict[str, object]) -> None:
        if self._asked():
            batch = next((given for given in (*inputs, *named.values()) if isinstance(given, Batch)), None)
            self.passes[threading.get_ident()] = Pass(batch, defaultdict(list))

    def record(self, path: str, _module: object, inputs: tuple, output: Tensor) -> None:
        self._now().calls[path].append(Call(inputs[0] if inputs else None, output))

    def check(self, _part: nn.Module, _inputs: tuple, _output: Tensor) -> None:
        for kind, request in self._asked():
            if is_as_named(kind, self._now().calls):
                continue
            if request.misnamed is None:
                raise unknown_value(self.names[kind], len(self.encoder.layers))
            request.misnamed.add(self.names[kind])

    def end(self, *_: object) -> None:
        self.passes.pop(threading.get_ident(), None)

    def change_output(self, kind: str, _module: nn.Module, _inputs: tuple, output: Tensor) -> Tensor:
        if kind not in dict(self._asked()):
            return output
        return self._changed(kind, output, self._lengths(output))

    def change_head_outputs(self, linear: nn.Linear, inputs: tuple, output: Tensor) -> Tensor:
        """The product that mixes the heads is a sum over them. It is split into its terms only if they are wanted."""
        kernel_calls = self._now().calls[KERNEL]
        if not kernel_calls or "head_outputs" not in dict(self._asked()):
            return output
        heads = kernel_calls[-1].output  # [tokens, heads, head_size]
        if heads.flatten(1).shape != inputs[0].shape:
            return output
        matrices = linear.weight.T.unflatten(0, heads.shape[1:])  # [heads, head_size, hidden]
        terms = heads.transpose(0, 1) @ matrices  # [heads, tokens, hidden]
        changed = self._changed("head_outputs", terms, self._lengths(terms))
        return output + (changed - terms).sum(dim=0)

    def kernel(
        self, showing: Kernel | None, usual: Kernel, qkv: Tensor, batch: Batch, *more: object, **named: object
    ) -> Tensor:
        """Runs `showing` if a value on the way to the heads is asked for, and otherwise the usual kernel."""
        lengths = without_filler(batch)
        shown: dict[str, list[bool]] = defaultdict(list)  # for each sequence in turn, whether the value had its shape

        def tap(kind: str, value: Tensor) -> Tensor:  # value: [heads, length, ...]
            place = slice(len(shown[kind]), len(shown[kind]) + 1)  # this sequence's, in the batch
            is_as_explicit = kind in KERNEL_VALUES and value.shape[1:-1] == batch.lengths[place]
            shown[kind].append(is_as_explicit)
            return self._changed(kind, value, lengths[place]) if is_as_explicit else value

        # A fast kernel keeps no [length, length] weights, for which a long text has no room.
        if showing and any(kind in KERNEL_VALUES and kind != "heads" for kind, _ in self._asked()):
            heads = showing(qkv, batch, *more, tap=tap, **named)
        else:
            heads = usual(qkv, batch, *more, **named)
        if heads.shape[:-2] != qkv.shape[:1]:  # It is not [tokens, heads, head_size].
            return heads

        kinds = {kind for kind, fits in shown.items() if fits == [True] * len(batch.lengths)}
        if not any(shown["heads"]):  # Every kernel shows these, by returning them.
            heads = self._changed("heads", heads.transpose(0, 1), lengths).transpose(0, 1)
            kinds.add("heads")
        for path in (KERNEL, *(f"{KERNEL}.{kind}" for kind in kinds)):
            self.record(path, usual, (qkv,), heads)
        return heads

    def _changed(self, kind: str, value: Tensor, lengths: tuple[int, ...]) -> Tensor:
        for request in _requests_for(self.encoder):
            change = request.changes.get(self.names[kind])
            if isinstance(change, ByText):
                value = change.apply(value, lengths)
            elif change is not None:
                value = change(value)
        return value

    def _lengths(self, value: Tensor) -> tuple[int, ...]:
        """Of the texts that are being read. A module that is run on its own, with no batch, reads one."""
        batch = self._now().batch or _encoders_batch.get()
        return tuple(value.shape[-2:-1]) if batch is None else without_filler(batch)

    def _now(self) -> Pass:
        """This thread's pass; or if it has asked for nothing, one that is not kept."""
        return self.passes.get(threading.get_ident()) or Pass(None, defaultdict(list))

    def _asked(self) -> list[tuple[str, Request]]:
        """The kinds of this part's values that this thread has asked for, each with its request."""
        requests = _requests_for(self.encoder)
        return [(kind, request) for request in requests for kind, name in self.names.items() if name in request.changes]


def _showing_kernel(kernel: Kernel) -> Kernel | None:
    """The kernel that computes what this one does, and shows its values to a `tap`, if there is one."""
    if is_our_kernel(kernel) or isinstance(kernel, Inert):
        return attention.explicit
    function = kernel.forward if isinstance(kernel, nn.Module) else kernel
    return kernel if "tap" in inspect.signature(function).parameters else None
