"""Results that draw themselves: in a notebook, or into a file."""

import io
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from ..data.new_files import check_new_file, new_file
from ..errors import MinibertError, import_extra

FORMATS = ("svg", "png", "pdf")


def check_picture(path: Path, overwrite: bool) -> None:
    """All that can be refused before the work."""
    if path.suffix[1:].lower() not in FORMATS:
        raise MinibertError(f"cannot tell what to draw in {path}: end its name in .svg, .png or .pdf")
    import_extra("matplotlib", "plots")
    check_new_file(path, overwrite)


class Picture(ABC):
    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the picture as .svg, .png or .pdf. It needs the `plots` extra."""
        check_picture(path := Path(path), overwrite)
        with new_file(path) as file:
            file.buffer.write(self._drawn(path.suffix[1:].lower()))

    def _repr_svg_(self) -> str:
        return self._drawn("svg").decode()

    @abstractmethod
    def _draw(self, figure: Any) -> None:
        """Fill a matplotlib figure."""

    def _drawn(self, kind: str) -> bytes:
        matplotlib, drawn = import_extra("matplotlib", "plots"), io.BytesIO()
        # Users' text stays text, "$" included. With no date and a fixed salt, equal results give equal files.
        style = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "minibert"}
        with matplotlib.rc_context(style), warnings.catch_warnings():
            if kind == "svg":  # the viewer's fonts draw it, and not matplotlib's
                warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = import_extra("matplotlib.figure", "plots").Figure(layout="constrained")
            self._draw(figure)
            figure.savefig(drawn, format=kind, dpi=120, metadata={"Date": None} if kind == "svg" else None)
        return drawn.getvalue()
