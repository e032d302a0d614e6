"""Attention weights made small enough for a page, and the choice of layers where that is not enough."""

import base64
import numbers
import zlib
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from ..errors import MinibertError, argument, warn
from .trace import Trace

MAX_BYTES = 9_000_000  # for all the weights of a page, unless the user chooses the layers


def check_layers(layers: Iterable[int] | None, count: int) -> list[int] | None:
    """A user's choice among `count` layers, in order and without repeats."""
    if layers is None:
        return None
    chosen = list(layers) if isinstance(layers, Iterable) else []
    are_whole = all(isinstance(layer, numbers.Integral) and not isinstance(layer, bool) for layer in chosen)
    if not chosen or not are_whole or min(chosen) < 0 or max(chosen) >= count:
        raise MinibertError(f"{argument('layers')} must list layers from 0 to {count - 1}, not {chosen or layers!r}")
    return sorted({int(layer) for layer in chosen})


def pack_layers(trace: Trace, layers: list[int] | None) -> dict[int, str]:
    """The weights of `layers`; or else of as many as fit, evenly spaced from the last to the first."""
    packed = {layer: _pack(trace[f"layers.{layer}.weights"]) for layer in layers or range(trace.layers)}
    if layers:
        return packed
    for count in range(trace.layers, 0, -1):
        spaced = np.linspace(trace.layers - 1, 0, count).round().astype(int).tolist()
        if sum(len(packed[layer]) for layer in spaced) <= MAX_BYTES:
            break
    return {layer: packed[layer] for layer in sorted(spaced)}


def _pack(weights: Tensor) -> str:  # [heads, tokens, tokens]
    shares = weights.nan_to_num().clamp(0, 1)
    if not torch.allclose(shares, weights, atol=1e-4):  # after an intervention, say
        warn("some attention weights are not from 0 to 1, and the page shows them as 0 or 1: read them from trace")
    # A byte for the square root keeps small weights apart, and is never more than 1/255 off: 0.4 of a point.
    levels = (shares.sqrt() * 255).round().to(torch.uint8)
    # Weights repeat only as runs of zeros, and a search for other repeats would take most of the time.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return base64.b64encode(packer.compress(levels.numpy().tobytes()) + packer.flush()).decode()
