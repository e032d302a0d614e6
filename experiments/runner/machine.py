"""What a measurement was taken on."""

import os
import platform
import re
import subprocess
from pathlib import Path

import torch


def provenance(device: str) -> dict[str, str]:
    """What every record says of where it was made."""
    return {"hardware": hardware(device), "commit": commit()}


def hardware(device: str = "auto") -> str:
    kind = device_type(device)
    if kind == "cuda":
        return torch.cuda.get_device_name()
    if kind == "mps":
        return "Apple GPU (MPS)"
    cpuinfo = Path("/proc/cpuinfo")
    name = processor(cpuinfo.read_text() if cpuinfo.exists() else "")
    threads = torch.get_num_threads()
    cores = "1 core" if threads == 1 else f"{threads} cores"
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}), {cores}"


def best_precision(device: str) -> str:
    """The fastest precision for training. Where bf16 is only emulated, it is slower than fp32."""
    kind = device_type(device)
    if kind == "cuda":
        generation, _ = torch.cuda.get_device_capability(None if device == "auto" else device)
        return "bf16" if generation >= 8 else "fp16"
    if kind == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return "bf16"
    return "fp32"


def device_type(device: str) -> str:
    if device != "auto":
        return device.partition(":")[0]
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def processor(cpuinfo: str) -> str:
    """Virtual machines give one name to processors of several generations, so the family and model follow it."""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo, re.MULTILINE))
    name = fields.get("model name") or platform.processor() or platform.machine()
    return f"{name}, family {fields['cpu family']} model {fields['model']}" if "cpu family" in fields else name


def commit() -> str:
    """`MINIBERT_COMMIT` names it in a copy of the code that has no history."""
    if "MINIBERT_COMMIT" in os.environ:
        return os.environ["MINIBERT_COMMIT"]
    # Through a shell, so that a machine without git gives no answer, and no error.
    git = subprocess.run("git describe --always --dirty", shell=True, capture_output=True, cwd=Path(__file__).parent)
    return git.stdout.decode().strip() or "unknown"
