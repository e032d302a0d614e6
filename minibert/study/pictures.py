"""Results that draw themselves: in a notebook, or into a file."""

import io
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.new_files import check_new_file, new_binary_file
from ..errors import MinibertError, import_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Users' text stays text, "$" included. With a fixed salt, equal results give equal files.
STYLE = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "minibert"}


def check_picture(path: Path, overwrite: bool) -> None:
    """Refuse a picture that could not be saved, before any work is done for it."""
    if path.suffix.lower() not in (".svg", ".png", ".pdf"):
        raise MinibertError(f"cannot tell what to draw in {path}: end its name in .svg, .png or .pdf")
    import_extra("matplotlib", "plots")
    check_new_file(path, overwrite)


class Picture(ABC):
    """A result that matplotlib can draw. A subclass writes `_draw`."""

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the picture as .svg, .png or .pdf. It needs the `plots` extra."""
        path = Path(path)
        check_picture(path, overwrite)
        with new_binary_file(path) as file:
            file.write(self._drawn(path.suffix.lower().removeprefix(".")))

    def _repr_svg_(self) -> str:
        return self._drawn("svg").decode()

    @abstractmethod
    def _draw(self, figure: "Figure") -> None:
        """Fill a matplotlib figure."""

    def _drawn(self, file_format: str) -> bytes:
        matplotlib = import_extra("matplotlib", "plots")
        drawn = io.BytesIO()
        metadata = None
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            if file_format == "svg":
                warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's own fonts will draw it.
                metadata = {"Date": None}  # A date would make each file differ from the last.
            figure = import_extra("matplotlib.figure", "plots").Figure(layout="constrained")
            self._draw(figure)
            figure.savefig(drawn, format=file_format, dpi=120, metadata=metadata)
        return drawn.getvalue()
