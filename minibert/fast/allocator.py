"""glibc gives large freed blocks back to the system, and every step would fault them in again."""

import ctypes
import os
import platform

from .known import is_plain

M_TRIM_THRESHOLD = -1  # from malloc.h
M_MMAP_MAX = -4


def keep_freed_memory() -> None:
    """Have glibc keep all that is freed. Its settings cannot be read or put back, so only a command may call this."""
    is_tuned_by_user = "glibc.malloc." in os.environ.get("GLIBC_TUNABLES", "")
    is_tuned_by_user |= any(name.startswith("MALLOC_") for name in os.environ)
    if is_plain() or is_tuned_by_user or platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(M_MMAP_MAX, 0)
