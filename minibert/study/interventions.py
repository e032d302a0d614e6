"""Ablation, replacement and patching, each as a function of a named value."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import MinibertError
from ..model.heads import Model
from .taps import ByText, Change, check_reachable, tapped
from .trace import Trace
from .values import is_by_head


class Part(NamedTuple):
    """The part of each text's value that a patch or a replacement changes. None is all of them."""

    positions: list[int] | None
    heads: list[int] | None

    def mask(self, shape: torch.Size) -> Tensor:
        """True in this part of a value: [tokens, 1], or [heads, tokens, 1]."""
        is_taken = _chosen("position", self.positions, shape[-2])[:, None]
        if self.heads is not None:
            is_taken = is_taken & _chosen("head", self.heads, shape[0])[:, None, None]
        return is_taken


@contextmanager
def intervene(
    model: Model,
    heads: Iterable[tuple[int, int]],
    layers: Iterable[int],
    replace: Mapping[str, Change],
    patch: Mapping[str, Trace | Tensor],
    part: Part,
) -> Iterator[None]:
    """Inside the block, `heads` give zeros, `layers` are skipped, and then `patch` and `replace` act, in that order."""
    encoder = model.encoder
    skipped = as_indices("ablate_layers", layers)
    for layer in skipped:
        _check_index("layer", layer, len(encoder.layers))
    ablated: dict[str, list[int]] = defaultdict(list)
    for layer, head in heads:
        _check_index("layer", layer, len(encoder.layers))
        _check_index("head", head, model.config.heads)
        ablated[f"layers.{layer}.heads"].append(int(head))
    ablations = {name: functools.partial(_without_heads, each) for name, each in ablated.items()}

    check_reachable(encoder, [*patch, *replace])
    for name in (*patch, *replace):
        if part.heads is not None and not is_by_head(name):
            raise MinibertError(f"{name} has no heads: leave heads out, or name a value from query to head_outputs")
    patches = {name: _in_each_text(name, _patch_from(name, source, part), part) for name, source in patch.items()}
    replacements = {name: _in_each_text(name, change, part) for name, change in replace.items()}
    with tapped(encoder, ablations, frozenset(skipped)), tapped(encoder, patches), tapped(encoder, replacements):
        yield


def _patch_from(name: str, given: Trace | Tensor, part: Part) -> Change:
    source = given[name] if isinstance(given, Trace) else given
    if not isinstance(source, Tensor) or source.dim() != (3 if is_by_head(name) else 2):
        raise MinibertError(f"the patch for {name} must be a trace, or a tensor of the shape of trace[{name!r}]")
    part.mask(source.shape)  # A position or a head that the source lacks is refused at once.
    return lambda _: source


def _in_each_text(name: str, change: Change, part: Part) -> ByText:
    """The user's function is shown the whole of one text's value, and its result is taken in `part`."""
    if not callable(change):
        raise MinibertError(f"replace takes a function for {name}: give a tensor or a trace as patch")
    mask = functools.cache(part.mask)

    def checked(value: Tensor) -> Tensor:
        # It gets a copy, into which it may write, and in at least fp32, as in a trace.
        changed = change(value.to(torch.promote_types(value.dtype, torch.float32), copy=True))
        if not isinstance(changed, Tensor) or changed.shape != value.shape:
            got = list(changed.shape) if isinstance(changed, Tensor) else type(changed).__name__
            raise MinibertError(
                f"{name} has shape {list(value.shape)} here, and cannot become {got}: "
                "a function must keep the shape, and a patch must come from a text with as many tokens"
            )
        return torch.where(mask(value.shape).to(value.device), changed.to(value), value)

    return ByText(checked)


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


def _without_heads(ablated: list[int], heads: Tensor) -> Tensor:  # heads: [heads, tokens, head_size]
    return heads.index_fill(0, torch.tensor(ablated, device=heads.device), 0.0)
