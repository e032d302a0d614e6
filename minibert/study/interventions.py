"""Ablation, replacement and patching, each as a function of a named value."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import MinibertError
from ..model.heads import Model
from .taps import Change, is_by_head, tapped


@contextmanager
def intervene(
    model: Model,
    heads: Iterable[tuple[int, int]],
    layers: Iterable[int],
    replace: Mapping[str, Change],
    patch: Mapping[str, Change],
) -> Iterator[None]:
    encoder, skipped = model.encoder, frozenset(as_indices("ablate_layers", layers))
    for layer in skipped:
        _check_index("layer", layer, len(encoder.layers))
    changes: list[tuple[str, Change]] = []
    for layer, head in heads:
        _check_index("layer", layer, len(encoder.layers))
        _check_index("head", head, model.config.heads)
        changes.append((f"layers.{layer}.heads", _without_head(head)))
    with ExitStack() as undo:
        undo.enter_context(tapped(encoder, {}, skipped))
        for name, change in [*changes, *patch.items(), *replace.items()]:
            undo.enter_context(tapped(encoder, {name: _checked(name, change)}))
        yield


def as_indices(name: str, given: Any) -> list[int]:
    """A mask of True and False would pass for the numbers 1 and 0."""
    indices = np.asarray(list(given) if isinstance(given, Iterable) else None)
    if indices.ndim != 1 or len(indices) and indices.dtype.kind not in "iu":
        raise MinibertError(f"{name} must be a list of whole numbers, such as [0, 2], and not {given!r:.60}")
    return indices.tolist()


def _check_index(what: str, index: int, count: int) -> None:
    if index not in range(count):
        raise MinibertError(f"there is no {what} {index!r}: they are numbered from 0 to {count - 1}")


def _without_head(head: int) -> Change:
    return lambda heads: heads.index_fill(0, torch.tensor(head, device=heads.device), 0.0)


def patched(name: str, source: Tensor, positions: Sequence[int] | None, heads: Sequence[int] | None) -> Change:
    """Takes a value from `source`: all of it, or only at some positions, or in some heads."""
    if heads is not None and not is_by_head(name):
        raise MinibertError(f"{name} has no heads: patch one of query, key, value, scores, weights and heads")
    is_taken = torch.ones(source.shape[:-1], dtype=torch.bool)  # [heads, tokens] or [tokens]
    for what, axis, chosen in (("position", -1, positions), ("head", 0, heads)):
        if chosen is not None:
            count = is_taken.shape[axis]
            for index in chosen:
                _check_index(what, index + count if -count <= index < 0 else index, count)
            is_taken.movedim(axis, 0)[[n for n in range(count) if n not in chosen and n - count not in chosen]] = False

    def patch(value: Tensor) -> Tensor:
        if value.shape != source.shape:
            return source  # which is then refused
        return torch.where(is_taken[..., None].to(value.device), source.to(value), value)

    return patch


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
