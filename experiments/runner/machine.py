"""What a measurement was taken on."""

import os
import platform
import re
import subprocess
from pathlib import Path

import torch


def hardware(device: str = "auto") -> str:
    if _kind(device) == "cuda":
        return torch.cuda.get_device_name()
    if _kind(device) == "mps":
        return "Apple GPU (MPS)"
    info, cores = Path("/proc/cpuinfo"), torch.get_num_threads()
    name = processor(info.read_text() if info.exists() else "")
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}), {cores} core{'s' * (cores > 1)}"


def best_precision(device: str) -> str:
    """For training. Where bf16 is emulated, it is slower than fp32."""
    if _kind(device) == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device if ":" in device else None)[0] >= 8 else "fp16"
    return "bf16" if _kind(device) == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


def _kind(device: str) -> str:
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    return device.partition(":")[0]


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
