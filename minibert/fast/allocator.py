"""glibc gives large freed blocks back to the system, and every pass through a layer would fault them in again."""

import ctypes
import functools
import os
import platform

import numpy as np

from .known import is_plain

LARGEST_KEPT_BLOCK = 31 * 2**20  # bytes; glibc does not adapt to a block of 32 MiB or more
M_TRIM_THRESHOLD = -1  # from malloc.h
M_MMAP_MAX = -4


@functools.cache
def free_a_large_block() -> None:
    """For the library. Once glibc has seen a large block freed, it keeps such blocks for reuse.

    That is how it adapts to any program. No setting is changed, and it does not adapt if the user has chosen one.
    """
    np.empty(LARGEST_KEPT_BLOCK, np.uint8)  # Its pages are never touched, so it takes no memory.


def keep_freed_memory() -> None:
    """For the command, whose process is its own: glibc's settings cannot be read, and so cannot be put back."""
    has_tunables = "glibc.malloc." in os.environ.get("GLIBC_TUNABLES", "")
    has_variables = any(name.startswith("MALLOC_") for name in os.environ)
    if is_plain() or has_tunables or has_variables or platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(M_MMAP_MAX, 0)
