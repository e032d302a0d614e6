"""The look that all charts share."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

OURS, OURS_TOO, THEIRS = "#2563eb", "#d97706", "#9ca3af"


def panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Any]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((max(7.0, size[0] * columns), size[1] * rows + 0.6), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save(figure: Figure, title: str, path: Path) -> None:
    figure.suptitle(title, parse_math=False)
    # Text as text and no date, so that the same figures give the same small file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "minibert"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
