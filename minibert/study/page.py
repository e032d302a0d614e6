"""The inspect page: a trace as one HTML file that needs no network. Its look and behaviour are in `assets/`."""

import base64
import json
import math
import re
import zlib
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.pages import Page
from ..errors import MinibertError, argument, warn
from ..text.masking import IS_NEXT
from .decision import Decision
from .habits import measure_habits, most_telling
from .lens import Guess
from .reading import Reading
from .trace import Trace

ASSETS = Path(__file__).with_name("assets")
SLOT = re.compile(r"\{\{([\w.]+)\}\}")  # in page.html, such as {{page.css}}
MAX_TOKENS = 512  # A pretrained model's page cuts a longer text, since the attention grows as the square.
MAX_BYTES = 9_000_000  # for all the attention weights of a page, unless the user chooses the layers
THUMBNAIL = 24  # pixels a side


def render(
    model_name: str,
    reading: Reading,
    trace: Trace,
    layers: list[int] | None = None,
    *,
    guesses: Sequence[list[list[Guess]]] = (),
    decision: Decision | None = None,
) -> Page:
    """`trace` is of the window that `reading` shows."""
    tokenizer = reading.tokenizer
    shown = layers or list(range(trace.layers))
    weights = _as_shares([trace[f"layers.{layer}.weights"] for layer in shown])  # each [heads, tokens, tokens]
    habits = measure_habits(reading, weights)
    maps = [head for layer in weights for head in layer]  # each [tokens, tokens]
    held = _pack_while_room(maps, most_telling(reading, weights, habits), math.inf if layers else MAX_BYTES)
    data = {
        "model": model_name,
        "passages": reading.passages(),
        "window": reading.shown,
        "windows": len(reading.windows),
        "tokens": trace.tokens,
        "unknown": tokenizer.show(tokenizer.unk),
        "words": reading.words(),
        "ids": trace.ids,
        "segments": reading.segments(),
        "depth": trace.layers,
        "layers": shown,
        "layersOption": argument("layers"),
        "heads": len(weights[0]),
        "habits": habits,
        "isNext": _is_next(trace),
        "masks": _masks(trace.ids, tokenizer.mask, guesses),
        "decision": decision,
        "held": sorted(held),
        "maps": [held.get(number) or _pack(_thumbnail(head)) for number, head in enumerate(maps)],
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


def _as_shares(layers: list[Tensor]) -> list[Tensor]:
    """Attention weights from 0 to 1. Only an intervention or a user's own attention gives others."""
    if all(layer.min() >= 0 and layer.max() <= 1 for layer in layers):
        return layers
    warn("some attention weights are not from 0 to 1, and the page shows them as 0 or 1: read them from trace")
    return [layer.nan_to_num().clamp(0, 1) for layer in layers]


def _pack_while_room(maps: list[Tensor], order: list[int], room: float) -> dict[int, str]:
    """The packed maps of as many heads as fit in `room` bytes, by their numbers. The first is always among them."""
    packed: dict[int, str] = {}
    for number in order:
        head = _pack(maps[number])
        room -= len(head)
        if room < 0 and packed:
            break
        packed[number] = head
    return packed


def _pack(weights: Tensor) -> str:  # [from, to]
    """A head's attention weights as a byte each, compressed, in base64."""
    # A byte for the square root keeps small weights apart, and is never more than 1/255 off: 0.4 of a point.
    levels = (weights.sqrt() * 255).round().to(torch.uint8)
    # Weights repeat only as runs of zeros, and a search for other repeats would take most of the time.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    compressed = compressor.compress(levels.numpy().tobytes()) + compressor.flush()
    return base64.b64encode(compressed).decode()


def _thumbnail(weights: Tensor) -> Tensor:  # [tokens, tokens]
    """Each pixel has the largest of its tokens' weights, so that a thin stripe survives."""
    return F.adaptive_max_pool2d(weights[None], min(THUMBNAIL, len(weights)))[0]


def _is_next(trace: Trace) -> float | None:
    """For a pair, the probability that B follows A."""
    if trace.nsp_logits is None or 1 not in trace.segments:
        return None
    return float(trace.nsp_logits.softmax(dim=0)[IS_NEXT])


def _masks(ids: list[int], mask_id: int, guesses: Sequence[list[list[Guess]]]) -> list[dict[str, object]]:
    """Each mask's position, and every layer's guesses there. `guesses` is [layers + 1][masks][top]."""
    if not guesses:  # The model has no MLM head.
        return []
    positions = [position for position, token in enumerate(ids) if token == mask_id]
    return [
        {"position": position, "layers": [_rounded(layer[mask]) for layer in guesses]}
        for mask, position in enumerate(positions)
    ]


def _rounded(guesses: list[Guess]) -> list[Guess]:
    """To the decimals that the page shows, since a number that is rounded twice may end in the wrong digit."""
    return [Guess(token, round(probability, 3)) for token, probability in guesses]
