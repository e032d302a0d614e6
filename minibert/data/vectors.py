"""Vectors as a .npy file, written as they come."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from .new_files import new_file


def write_vectors(path: Path, vectors: Iterable[np.ndarray], width: int) -> int:
    """Returns the number of rows. NumPy leaves room in a header for that number to grow."""
    header, rows = {"descr": "<f4", "fortran_order": False}, 0
    with new_file(path) as text:
        file = text.buffer
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0, width)})
        for vector in vectors:
            file.write(vector.astype("<f4").tobytes())
            rows += 1
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, width)})
    return rows
