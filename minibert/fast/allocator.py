"""glibc gives large freed blocks back to the system, and every step would fault them in again."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4  # from malloc.h
KEEPING = {TRIM_THRESHOLD: 2**31 - 1, MMAP_MAX: 0}
# The settings cannot be read. These are the ones that glibc moves to by itself, as a process frees large blocks.
USUAL = {TRIM_THRESHOLD: 2**26, MMAP_THRESHOLD: 2**25, MMAP_MAX: 65536}
LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_blocks: list[None] = []


@contextmanager
def keeping_freed_memory(*, then_trim: bool) -> Iterator[None]:
    """Blocks may overlap, also on several threads. The last to end puts the settings back."""
    _blocks.append(None)
    _set(KEEPING)
    try:
        yield
    finally:
        _blocks.pop()
        if not _blocks:
            _set(USUAL)
            if LIBC and then_trim:
                LIBC.malloc_trim(0)


def _set(settings: dict[int, int]) -> None:
    if LIBC:
        for setting, value in settings.items():
            LIBC.mallopt(setting, value)
