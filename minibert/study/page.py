"""A trace as one HTML page that needs no network. Its look and behaviour are in `assets/`."""

import base64
import html
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

from ..data.predictions import check_new_file, new_file
from ..errors import MinibertError
from .attribution import Explanation
from .lens import Guess
from .trace import Trace

MAX_TOKENS = 128
MAX_WEIGHT_BYTES = 3_400_000  # which base64 makes 4.5 MB
ASSETS = Path(__file__).with_name("assets")


@dataclass(frozen=True)
class Page:
    """One HTML page that needs no network. It shows itself in a notebook."""

    html: str = field(repr=False)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the page to a file."""
        check_new_file(Path(path), overwrite)
        with new_file(Path(path)) as file:
            file.write(self.html)

    def _repr_html_(self) -> str:
        """For notebooks. A frame keeps the page's styles and ids apart from the notebook's."""
        frame = 'title="minibert" sandbox="allow-scripts" style="width: 100%; height: 820px; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def render(
    trace: Trace, *, guesses: Sequence[list[list[Guess]]] = (), explain: Callable[[], Explanation] | None = None
) -> Page:
    if len(trace.tokens) > MAX_TOKENS:
        raise MinibertError(f"the text has {len(trace.tokens)} tokens, and a page shows {MAX_TOKENS}: shorten it")
    # Square roots keep small weights apart. A weight takes a byte; half a byte where BERT-large would not fit.
    bits = 8 if trace.attentions.numel() <= MAX_WEIGHT_BYTES else 4
    levels = (trace.attentions.flatten().sqrt() * (2**bits - 1)).round().to(torch.uint8)
    if bits == 4:
        levels = torch.nn.functional.pad(levels, (0, len(levels) % 2))
        levels = levels[0::2] << 4 | levels[1::2]
    data = {
        "tokens": trace.tokens,
        "ids": trace.ids,
        "segments": trace.segments,
        "layers": trace.layers,
        "heads": trace.attentions.shape[1],
        "bits": bits,
        "weights": base64.b64encode(levels.numpy().tobytes()).decode(),
        "guesses": [[[(token, round(p, 4)) for token, p in mask] for mask in layer] for layer in guesses],
        "explanation": asdict(explain()) if explain else None,
    }
    parts = {
        "data": json.dumps(data).replace("<", "\\u003c"),  # so that no text can end the script element
        "style": (ASSETS / "page.css").read_text(encoding="utf-8"),
        "script": (ASSETS / "page.js").read_text(encoding="utf-8"),
    }
    template = (ASSETS / "page.html").read_text(encoding="utf-8")
    return Page(re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], template))
