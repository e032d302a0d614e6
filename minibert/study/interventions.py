"""Ablation, replacement and patching, each as a function of a named value."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from ..errors import MinibertError
from ..model.heads import Model
from .taps import Change, tapped
from .trace import Trace


@contextmanager
def intervene(
    model: Model,
    heads: Iterable[tuple[int, int]],
    layers: Iterable[int],
    replace: Mapping[str, Change],
    patch: Mapping[str, Trace],
) -> Iterator[None]:
    encoder, skipped = model.encoder, frozenset(layers)
    for layer in skipped:
        _check_index("layer", layer, len(encoder.layers))
    changes: list[tuple[str, Change]] = []
    for layer, head in heads:
        _check_index("layer", layer, len(encoder.layers))
        _check_index("head", head, model.config.heads)
        changes.append((f"layers.{layer}.heads", _without_head(head)))
    changes += [(name, _constant(trace[name])) for name, trace in patch.items()]
    with ExitStack() as undo:
        undo.enter_context(tapped(encoder, {}, skipped))
        for name, change in [*changes, *replace.items()]:
            undo.enter_context(tapped(encoder, {name: _checked(name, change)}))
        yield


def _check_index(what: str, index: int, count: int) -> None:
    if index not in range(count):
        raise MinibertError(f"there is no {what} {index!r}: they are numbered from 0 to {count - 1}")


def _without_head(head: int) -> Change:
    return lambda heads: heads.index_fill(0, torch.tensor(head, device=heads.device), 0.0)


def _constant(value: Tensor) -> Change:
    return lambda _: value.clone()


def _checked(name: str, change: Change) -> Change:
    def checked(value: Tensor) -> Tensor:
        changed = change(value.clone())  # the function may write into what it is given
        if not isinstance(changed, Tensor) or changed.shape != value.shape:
            got = list(changed.shape) if isinstance(changed, Tensor) else type(changed).__name__
            raise MinibertError(
                f"{name} has shape {list(value.shape)} here, and cannot become {got}: "
                "a function must keep the shape, and a patch must come from a text with as many tokens"
            )
        return changed.to(value)

    return checked
