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
    info, cores = Path("/proc/cpuinfo"), torch.get_num_threads()
    name = processor(info.read_text() if info.exists() else "")
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}), {cores} core{'s' * (cores > 1)}"


def processor(cpuinfo: str) -> str:
    """Virtual machines give one name to processors of several generations, so the family and model follow it."""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo, re.MULTILINE))
    name = fields.get("model name") or platform.processor() or platform.machine()
    return f"{name}, family {fields['cpu family']} model {fields['model']}" if "cpu family" in fields else name


def commit() -> str:
    """`MINIBERT_COMMIT` names it in a copy of the code that has no history."""
    if "MINIBERT_COMMIT" in os.environ:
        return os.environ["MINIBERT_COMMIT"]
    described = subprocess.run(
        "git describe --always --dirty", shell=True, capture_output=True, cwd=Path(__file__).parent
    )
    return described.stdout.decode().strip() or "unknown"
