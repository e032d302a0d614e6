"""Names for the values inside the encoder, and a way to see or change them as they pass.

Nothing is attached outside a `with` block, so the model pays nothing for being open to study. Inside one, the hooks
are shared, but each looks up what the calling thread has asked for.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from torch import Tensor, nn

from ..errors import MinibertError
from ..fast.known import Inert, replaced, shared, under_study
from ..model.attention import Kernel, explicit, fused
from ..model.batch import Batch
from ..model.encoder import Encoder

# Values that are some module's output: our name for the value, and the module's.
EMBEDDING_VALUES = {"word": "word", "position": "position", "segment": "segment", "output": ""}
LAYER_VALUES = {
    "attention_output": "attention",
    "after_attention": "attention_norm",
    "pre_activations": "feed_forward.expand",
    "activations": "feed_forward.activation",
    "feed_forward_output": "feed_forward",
    "output": "",
}
KERNEL_VALUES = ("query", "key", "value", "scores", "weights", "heads")  # named inside `explicit`
Change = Callable[[Tensor], Tensor]

_asked: ContextVar[tuple[tuple[Encoder, Mapping[str, Change], frozenset[int]], ...]] = ContextVar("asked", default=())


def value_names(layers: int) -> list[str]:
    """In the order in which they are computed, but for the three embeddings."""
    in_layers = [f"layers.{index}.{name}" for index in range(layers) for name in (*KERNEL_VALUES, *LAYER_VALUES)]
    return [f"embeddings.{name}" for name in EMBEDDING_VALUES] + in_layers


def reachable_names(encoder: Encoder) -> list[str]:
    """A module or a kernel of the user's own may have no place for some values."""
    return [name for name in value_names(len(encoder.layers)) if _source(encoder, name) is not None]


def is_by_head(name: str) -> bool:
    """Such a value is [heads, length, ...], one sequence at a time. The others are [tokens, size], for the batch."""
    return name.rsplit(".", 1)[-1] in KERNEL_VALUES


def by_sequence(name: str, seen: list[Tensor], lengths: tuple[int, ...]) -> list[Tensor]:
    """Each sequence's value, from all that a tap saw of one batch."""
    return seen[: len(lengths)] if is_by_head(name) else list(seen[0][: sum(lengths)].split(lengths))


def unknown_value(name: str, layers: int) -> MinibertError:
    if name in value_names(layers):
        return MinibertError(f"{name} cannot be reached, since a module or kernel of your own stands in its place")
    return MinibertError(
        f"no value is called {name!r}: there are embeddings.{{{','.join(EMBEDDING_VALUES)}}} and "
        f"layers.N.{{{','.join((*KERNEL_VALUES, *LAYER_VALUES))}}}, with N from 0 to {layers - 1}"
    )


@contextmanager
def tapped(encoder: Encoder, changes: Mapping[str, Change], skipped: frozenset[int] = frozenset()) -> Iterator[None]:
    """Pass each named value through its function, and skip some layers. Of nested blocks, the outer acts first."""
    for name in changes.keys() - reachable_names(encoder):
        raise unknown_value(name, len(encoder.layers))
    asked = _asked.set((*_asked.get(), (encoder, changes, skipped)))
    studied = under_study.set((*under_study.get(), encoder))
    try:
        with shared(_attach, encoder):
            yield
    finally:
        _asked.reset(asked)
        under_study.reset(studied)


def _source(encoder: Encoder, name: str) -> Any:
    """The module that makes a value, or None."""
    place, kind = name.rsplit(".", 1)
    path = "attention" if kind in KERNEL_VALUES else (EMBEDDING_VALUES if place == "embeddings" else LAYER_VALUES)[kind]
    try:
        module = encoder.get_submodule(place).get_submodule(path)
    except AttributeError:
        return None
    kernel = getattr(module, "kernel", None)
    return module if kind not in KERNEL_VALUES or kernel in (fused, explicit) or isinstance(kernel, Inert) else None


def _attach(encoder: Encoder) -> ExitStack:
    undo = ExitStack()
    undo.enter_context(replaced(encoder, "forward", Inert(_all_rows, encoder, encoder.forward)))
    for index, layer in enumerate(encoder.layers):
        undo.enter_context(layer.register_forward_hook(Inert(_skip, encoder, index)))
    for name in reachable_names(encoder):
        module, (place, kind) = _source(encoder, name), name.rsplit(".", 1)
        if kind == KERNEL_VALUES[0]:
            undo.enter_context(replaced(module, "kernel", Inert(_kernel, encoder, place, module.kernel)))
        elif kind not in KERNEL_VALUES:
            undo.enter_context(module.register_forward_hook(Inert(_hook, encoder, name)))
    return undo


def _changed(encoder: Encoder, name: str, value: Tensor) -> Tensor:
    for owner, changes, _ in _asked.get():
        if owner is encoder and name in changes:
            value = changes[name](value)
    return value


def _hook(encoder: Encoder, name: str, _module: nn.Module, _inputs: Any, value: Tensor) -> Tensor:
    return _changed(encoder, name, value)


def _skip(encoder: Encoder, index: int, _layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return inputs[0] if any(owner is encoder and index in skipped for owner, _, skipped in _asked.get()) else output


def _kernel(encoder: Encoder, place: str, usual: Kernel, qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    wanted = (
        f"{place}.{kind}" in changes for owner, changes, _ in _asked.get() if owner is encoder for kind in KERNEL_VALUES
    )
    if not any(wanted):
        return usual(qkv, batch, dropout)
    return explicit(qkv, batch, dropout, lambda kind, value: _changed(encoder, f"{place}.{kind}", value))


def _all_rows(encoder: Encoder, forward: Callable[..., Tensor], batch: Batch, rows: Tensor | None = None) -> Tensor:
    """Compute the whole last layer, so that its values have the same shapes as the other layers'."""
    return forward(batch)[rows] if rows is not None and encoder in under_study.get() else forward(batch, rows)
