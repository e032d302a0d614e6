"""Vectors as a .npy file, written as they come."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .new_files import new_binary_file

FLOAT32 = "<f4"


def write_vectors(path: Path, vectors: Iterable[np.ndarray], width: int) -> int:
    """Write an array [rows, width] without holding it, and return the number of rows."""
    rows = 0
    with new_binary_file(path) as file:
        _write_header(file, rows, width)
        for vector in vectors:  # [width]
            file.write(vector.astype(FLOAT32).tobytes())
            rows += 1
        # NumPy pads a header so that the number of rows can grow in place.
        file.seek(0)
        _write_header(file, rows, width)
    return rows


def _write_header(file: BinaryIO, rows: int, width: int) -> None:
    np.lib.format.write_array_header_1_0(file, {"descr": FLOAT32, "fortran_order": False, "shape": (rows, width)})
