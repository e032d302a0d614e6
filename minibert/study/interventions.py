"""Ablation, replacement and patching, each as a function of a named value."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor

from ..errors import MinibertError
from ..model.heads import Model
from .taps import Change, tapped
from .trace import Trace
from .values import is_by_head


@contextmanager
def intervene(
    model: Model,
    heads: Iterable[tuple[int, int]],
    layers: Iterable[int],
    replace: Mapping[str, Change],
    patch: Mapping[str, Change],
) -> Iterator[None]:
    """Inside the block, `heads` give zeros, `layers` are skipped, and then `patch` and `replace` act, in that order."""
    encoder = model.encoder
    skipped = as_indices("ablate_layers", layers)
    for layer in skipped:
        _check_index("layer", layer, len(encoder.layers))
    for name, change in replace.items():
        if not callable(change):
            raise MinibertError(f"replace takes a function for {name}: give a tensor or a trace as patch")
    ablations: list[tuple[str, Change]] = []
    for layer, head in heads:
        _check_index("layer", layer, len(encoder.layers))
        _check_index("head", head, model.config.heads)
        ablations.append((f"layers.{layer}.heads", functools.partial(_without_head, head)))

    with ExitStack() as undo:
        undo.enter_context(tapped(encoder, {}, frozenset(skipped)))
        for name, change in [*ablations, *patch.items(), *replace.items()]:
            undo.enter_context(tapped(encoder, {name: functools.partial(_checked, name, change)}))
        yield


def patched(name: str, given: Trace | Tensor, positions: Sequence[int] | None, heads: Sequence[int] | None) -> Change:
    """A change that takes a value from `given`: all of it, or only at some positions, or in some heads."""
    source = given[name] if isinstance(given, Trace) else given
    if not isinstance(source, Tensor) or source.dim() != (3 if is_by_head(name) else 2):
        raise MinibertError(f"the patch for {name} must be a trace, or a tensor of the shape of trace[{name!r}]")
    if heads is not None and not is_by_head(name):
        raise MinibertError(f"{name} has no heads: patch one of query, key, value, scores, weights and heads")
    is_taken = _chosen("position", positions, source.shape[-2])[:, None]  # [tokens, 1]
    if is_by_head(name):
        is_taken = is_taken & _chosen("head", heads, len(source))[:, None, None]  # [heads, tokens, 1]

    def patch(value: Tensor) -> Tensor:
        if value.shape != source.shape:
            return source  # `_checked` refuses it, and says why.
        return torch.where(is_taken.to(value.device), source.to(value), value)

    return patch


def as_indices(name: str, given: object) -> list[int]:
    """A user's list of indices. A mask of True and False is refused, since it would pass for the numbers 1 and 0."""
    if isinstance(given, Iterable):
        indices = np.asarray(list(given))
        if indices.ndim == 1 and (len(indices) == 0 or np.issubdtype(indices.dtype, np.integer)):
            return indices.tolist()
    raise MinibertError(f"{name} must be a list of whole numbers, such as [0, 2], and not {given!r:.60}")


def _check_index(what: str, index: int, count: int) -> None:
    if index not in range(count):
        raise MinibertError(f"there is no {what} {index!r}: they are numbered from 0 to {count - 1}")


def _chosen(what: str, indices: Sequence[int] | None, count: int) -> Tensor:
    """[count]: true at the indices, of which negative ones count from the end; or everywhere, given None."""
    if indices is None:
        return torch.ones(count, dtype=torch.bool)
    is_chosen = torch.zeros(count, dtype=torch.bool)
    for index in indices:
        if index not in range(-count, 0):
            _check_index(what, index, count)
        is_chosen[index] = True
    return is_chosen


def _without_head(head: int, heads: Tensor) -> Tensor:  # heads: [heads, length, head_size]
    return heads.index_fill(0, torch.tensor(head, device=heads.device), 0.0)


def _checked(name: str, change: Change, value: Tensor) -> Tensor:
    changed = change(value.clone())  # The user's function may write into what it is given.
    if not isinstance(changed, Tensor) or changed.shape != value.shape:
        got = list(changed.shape) if isinstance(changed, Tensor) else type(changed).__name__
        raise MinibertError(
            f"{name} has shape {list(value.shape)} here, and cannot become {got}: "
            "a function must keep the shape, and a patch must come from a text with as many tokens"
        )
    return changed.to(value)
