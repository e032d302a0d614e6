"""Work in a process of its own, whose peak memory is that work's alone.

The peers' processes import this file, so it imports neither torch nor minibert.
"""

import multiprocessing
import os
import re
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

QUIET_ENVIRONMENT = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
Result = TypeVar("Result")


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    os.environ.update(QUIET_ENVIRONMENT)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, initializer=warnings.simplefilter, initargs=("ignore",)) as pool:
        return pool.submit(function, *arguments).result()


def peak_resident_gb() -> float:
    """The most memory that this process has held."""
    if sys.platform == "linux":  # Its getrusage would not do: a new process inherits its parent's peak.
        kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        if kibibytes:
            return int(kibibytes[0]) * 1024 / 1e9
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
