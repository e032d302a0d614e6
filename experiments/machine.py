"""What a measurement was taken on."""

import os
import platform
import re
import subprocess
from pathlib import Path

import torch


def hardware(device: str = "auto") -> str:
    if device.startswith("cuda") or device == "auto" and torch.cuda.is_available():
        return torch.cuda.get_device_name()
    if device == "mps" or device == "auto" and torch.backends.mps.is_available():
        return "Apple GPU (MPS)"
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cores = torch.get_num_threads()
    processor = name[1] if name else platform.processor() or platform.machine()
    return f"{processor} ({torch.backends.cpu.get_cpu_capability()}), {cores} core{'s' * (cores > 1)}"


def commit() -> str:
    """`MINIBERT_COMMIT` names it in a copy of the code that has no history."""
    if "MINIBERT_COMMIT" in os.environ:
        return os.environ["MINIBERT_COMMIT"]
    described = subprocess.run(
        "git describe --always --dirty", shell=True, capture_output=True, cwd=Path(__file__).parent
    )
    return described.stdout.decode().strip() or "unknown"
