"""The inspect page: a trace as one HTML file that needs no network. Its look and behaviour are in `assets/`."""

import base64
import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..data.pages import Page
from ..errors import MinibertError, argument, warn
from ..text.masking import IS_NEXT
from ..text.tokenizer import Tokenizer
from .lens import Guess
from .reading import Reading
from .trace import Trace

ASSETS = Path(__file__).with_name("assets")
SLOT = re.compile(r"\{\{([\w.]+)\}\}")  # in page.html, such as {{page.css}}
MAX_TOKENS = 512  # A pretrained model's page cuts a longer text, since the attention grows as the square.
MAX_BYTES = 9_000_000  # for all the attention weights of a page, unless the user chooses the layers


def render(
    model_name: str,
    reading: Reading,
    trace: Trace,
    layers: list[int] | None = None,
    *,
    guesses: Sequence[list[list[Guess]]] = (),
    decision: Mapping[str, object] | None = None,
) -> Page:
    """`trace` is of the window that `reading` shows."""
    tokenizer = reading.tokenizer
    words = reading.words()
    packed = {layer: _pack(trace[f"layers.{layer}.weights"]) for layer in layers or range(trace.layers)}
    shown = layers or _layers_that_fit(packed)
    weights = [trace[f"layers.{layer}.weights"] for layer in shown]
    data = {
        "model": model_name,
        "passages": reading.passages(),
        "window": reading.shown,
        "windows": len(reading.windows),
        "tokens": trace.tokens,
        "unknown": tokenizer.show(tokenizer.unk),
        "words": words,
        "ids": trace.ids,
        "segments": reading.segments(),
        "depth": trace.layers,
        "layers": shown,
        "layersNote": _layers_note(shown, trace.layers, is_chosen=layers is not None),
        "heads": len(weights[0]),
        "habits": {name: _shares(weights, cells) for name, cells in _habits(tokenizer, trace.ids, words).items()},
        "isNext": _is_next(trace),
        "guesses": [[_rounded(mask) for mask in layer] for layer in guesses],
        "decision": decision,
        "weights": [packed[layer] for layer in shown],
    }
    parts = {path.name: path.read_text(encoding="utf-8") for path in ASSETS.glob("[a-z]*.*")}
    parts["data"] = json.dumps(data).replace("<", "\\u003c")  # So no text can end the script element.
    return Page(SLOT.sub(lambda slot: parts[slot[1]], parts["page.html"]))


def check_layers(layers: Iterable[int] | None, count: int) -> list[int] | None:
    """A user's choice among `count` layers, in order and without repeats."""
    if layers is None:
        return None
    chosen = list(layers) if isinstance(layers, Iterable) else []
    are_whole = all(isinstance(layer, Integral) and not isinstance(layer, bool) for layer in chosen)
    if not chosen or not are_whole or min(chosen) < 0 or max(chosen) >= count:
        raise MinibertError(f"{argument('layers')} must list layers from 0 to {count - 1}, not {chosen or layers!r}")
    return sorted({int(layer) for layer in chosen})


def _pack(weights: Tensor) -> str:  # [heads, tokens, tokens]
    """A layer's attention weights as a byte each, compressed, in base64."""
    shares = weights.nan_to_num().clamp(0, 1)
    if not torch.allclose(shares, weights, atol=1e-4):  # An intervention can cause this.
        warn("some attention weights are not from 0 to 1, and the page shows them as 0 or 1: read them from trace")
    # A byte for the square root keeps small weights apart, and is never more than 1/255 off: 0.4 of a point.
    levels = (shares.sqrt() * 255).round().to(torch.uint8)
    # Weights repeat only as runs of zeros, and a search for other repeats would take most of the time.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    compressed = compressor.compress(levels.numpy().tobytes()) + compressor.flush()
    return base64.b64encode(compressed).decode()


def _layers_that_fit(packed: dict[int, str]) -> list[int]:
    """As many layers as fit, evenly spaced from the last to the first. The last one is always among them."""
    last = len(packed) - 1
    for count in range(len(packed), 1, -1):
        spaced = np.linspace(last, 0, count).round().astype(int).tolist()
        if sum(len(packed[layer]) for layer in spaced) <= MAX_BYTES:
            return sorted(spaced)
    return [last]


def _layers_note(shown: list[int], depth: int, is_chosen: bool) -> str:
    if len(shown) == depth:
        return ""
    reason = "as asked" if is_chosen else f"to keep the file small: the option {argument('layers')} chooses others"
    return f"This page holds {len(shown)} of the {depth} layers ({', '.join(map(str, shown))}), {reason}."


def _habits(tokenizer: Tokenizer, ids: list[int], words: list[str | None]) -> dict[str, np.ndarray]:
    """Places at which heads tend to look (after Clark et al., 2019), each as cells of an attention map [from, to]."""
    positions = np.arange(len(ids))
    offsets = positions[None, :] - positions[:, None]
    spellings = np.array([(word or "").casefold() for word in words])  # A special token has none.
    is_same_word = (spellings[None, :] == spellings[:, None]) & (spellings != "")
    is_separator = np.array(ids) == tokenizer.sep
    return {
        "next token": offsets == 1,
        "previous token": offsets == -1,
        "same token": offsets == 0,
        "same word": is_same_word & (offsets != 0),  # its other pieces, and its repeats
        tokenizer.show(tokenizer.sep): np.tile(is_separator, (len(ids), 1)),
    }


def _shares(weights: list[Tensor], cells: np.ndarray) -> list[float] | None:  # weights: each [heads, tokens, tokens]
    """The share of attention that each head gives to some cells, as a mean over the tokens that have such a cell."""
    tokens_with_cells = int(cells.any(axis=1).sum())
    if tokens_with_cells == 0:
        return None
    totals = torch.cat([layer[:, torch.from_numpy(cells)].sum(dim=1) for layer in weights])  # [layers × heads]
    return [round(share, 4) for share in (totals.nan_to_num() / tokens_with_cells).tolist()]


def _is_next(trace: Trace) -> float | None:
    """For a pair, the probability that B follows A."""
    if trace.nsp_logits is None or 1 not in trace.segments:
        return None
    return float(trace.nsp_logits.softmax(dim=0)[IS_NEXT])


def _rounded(guesses: list[Guess]) -> list[Guess]:
    return [Guess(token, round(probability, 4)) for token, probability in guesses]
