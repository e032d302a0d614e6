"""A trace as one HTML page that needs no network. Its look and behaviour are in `assets/`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.pages import Page
from ..errors import argument
from ..text.masking import IS_NEXT
from .habits import habits
from .lens import Guess
from .reading import Reading
from .trace import Trace
from .weights import pack_layers

ASSETS = Path(__file__).with_name("assets")


def render(
    model_name: str,
    reading: Reading,
    trace: Trace,
    layers: list[int] | None = None,
    *,
    guesses: Sequence[list[list[Guess]]] = (),
    decision: dict[str, Any] | None = None,
) -> Page:
    """`trace` is of the window that `reading` shows."""
    packed, words = pack_layers(trace, layers), reading.words()
    weights = [trace[f"layers.{layer}.weights"] for layer in packed]
    nsp_logits = trace.nsp_logits if 1 in trace.segments else None
    data = {
        "model": model_name,
        "passages": reading.passages(),
        "window": reading.shown,
        "windows": len(reading.windows),
        "tokens": trace.tokens,
        "words": words,
        "ids": trace.ids,
        "segments": trace.segments,
        "depth": trace.layers,
        "layers": list(packed),
        "layersNote": _layers_note(list(packed), trace.layers, is_chosen=layers is not None),
        "heads": len(weights[0]),
        "habits": habits(weights, trace.tokens, words),
        "isNext": None if nsp_logits is None else float(nsp_logits.softmax(dim=0)[IS_NEXT]),
        "guesses": [[[(token, round(p, 4)) for token, p in mask] for mask in layer] for layer in guesses],
        "decision": decision,
        "weights": list(packed.values()),
    }
    parts = {path.name: path.read_text(encoding="utf-8") for path in ASSETS.glob("[a-z]*.*")}
    parts["data"] = json.dumps(data).replace("<", "\\u003c")  # so that no text can end the script element
    return Page(re.sub(r"\{\{([\w.]+)\}\}", lambda slot: parts[slot[1]], parts["page.html"]))


def _layers_note(shown: list[int], depth: int, is_chosen: bool) -> str:
    if len(shown) == depth:
        return ""
    reason = "as asked" if is_chosen else f"to keep the file small: the option {argument('layers')} chooses others"
    return f"This page holds {len(shown)} of the {depth} layers ({', '.join(map(str, shown))}), {reason}."
