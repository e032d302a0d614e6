"""The most memory that this process has held."""

import re
import sys
from pathlib import Path


def peak_gb(device: str) -> float:
    if device != "cuda":
        return peak_resident_gb()
    import torch

    return torch.cuda.max_memory_reserved() / 1e9


def peak_resident_gb() -> float:
    # Not getrusage on Linux, where a new process inherits its parent's peak.
    if sys.platform == "linux" and (peak := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())):
        return int(peak[1]) * 1024 / 1e9
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
