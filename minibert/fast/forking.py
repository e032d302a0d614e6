"""GNU OpenMP's threads do not survive a fork, and a child that is given work would wait for them for ever."""

import ctypes
import os

import torch

OMP_PAUSE_SOFT = 1


def end_threads_before_each_fork() -> None:
    """Parent and child then each start their own again, when they next need them."""
    if hasattr(os, "register_at_fork"):
        pause = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)
        if pause:
            os.register_at_fork(before=lambda: pause(OMP_PAUSE_SOFT))
