"""Names for the values inside the encoder, and a way to see or change them as they pass.

Nothing is attached outside a `with` block, so the model pays nothing for being open to study.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor

from ..errors import MinibertError
from ..model.attention import explicit
from ..model.encoder import Encoder

# Values that are some module's output: our name for the value, and the module's.
EMBEDDING_VALUES = {"word": "word", "position": "position", "segment": "segment", "output": "dropout"}
LAYER_VALUES = {
    "attention_output": "attention",
    "after_attention": "attention_norm",
    "activations": "feed_forward.activation",
    "feed_forward_output": "feed_forward",
    "output": "",
}
KERNEL_VALUES = ("query", "key", "value", "scores", "weights", "heads")  # named inside `explicit`
Change = Callable[[Tensor], Tensor]


def value_names(layers: int) -> list[str]:
    """In the order in which they are computed, but for the three embeddings."""
    in_layers = [f"layers.{index}.{name}" for index in range(layers) for name in (*KERNEL_VALUES, *LAYER_VALUES)]
    return [f"embeddings.{name}" for name in EMBEDDING_VALUES] + in_layers


def unknown_value(name: str, layers: int) -> MinibertError:
    return MinibertError(
        f"no value is called {name!r}: there are embeddings.{{{','.join(EMBEDDING_VALUES)}}} and "
        f"layers.N.{{{','.join((*KERNEL_VALUES, *LAYER_VALUES))}}}, with N from 0 to {layers - 1}"
    )


@contextmanager
def tapped(encoder: Encoder, changes: Mapping[str, Change]) -> Iterator[None]:
    """Pass each named value through its function. Blocks may be nested; the outer one acts first."""
    for name in changes.keys() - value_names(len(encoder.layers)):
        raise unknown_value(name, len(encoder.layers))
    with ExitStack() as undo:
        for name, change in changes.items():
            place, kind = name.rsplit(".", 1)
            module: Any = encoder.get_submodule(place)
            if kind in KERNEL_VALUES:
                undo.callback(setattr, module.attention, "kernel", module.attention.kernel)
                module.attention.kernel = _with_tap(module.attention.kernel, kind, change)
            else:
                module = module.get_submodule((EMBEDDING_VALUES if place == "embeddings" else LAYER_VALUES)[kind])
                undo.enter_context(module.register_forward_hook(lambda _m, _i, value, change=change: change(value)))
        undo.enter_context(_all_rows(encoder))
        yield


def _with_tap(kernel: Any, kind: str, change: Change) -> Callable:
    earlier = kernel.keywords["tap"] if isinstance(kernel, functools.partial) else lambda name, value: value

    def tap(name: str, value: Tensor) -> Tensor:
        value = earlier(name, value)
        return change(value) if name == kind else value

    return functools.partial(explicit, tap=tap)


@contextmanager
def _all_rows(encoder: Encoder) -> Iterator[None]:
    """Compute the whole last layer, so that its values have the same shapes as the other layers'."""
    whole = encoder.forward

    def forward(batch: Any, rows: Tensor | None = None) -> Tensor:
        return whole(batch) if rows is None else whole(batch)[rows]

    is_outermost = "forward" not in vars(encoder)
    if is_outermost:
        vars(encoder)["forward"] = forward
    try:
        yield
    finally:
        if is_outermost:
            del vars(encoder)["forward"]
