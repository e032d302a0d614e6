"""Where a model runs, and in what precision."""

import ctypes
import functools
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import torch

from ..errors import MinibertError, check_choice
from .cpu_layers import has_onednn

PRECISIONS = ("auto", "fp32", "bf16", "fp16")

# MKL picks its kernels for tanh, sqrt and the like at the first call. If two threads make that call at once, one
# can get a less exact kernel, and the run cannot be repeated. One number is too few to share among threads.
torch.ones(1, dtype=torch.float32, device="cpu").tanh()


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype  # of the encoder's matrix products; sums and LayerNorm stay in fp32
    int8: bool = False

    @staticmethod
    def choose(device: str = "auto", precision: str = "auto", *, training: bool = False) -> "Runtime":
        if precision == "int8" and training:
            raise MinibertError("int8 is for prediction only: train with --precision auto")
        check_choice("precision", precision, (*PRECISIONS, "int8"))
        chosen = _choose_device("cpu" if precision == "int8" and device == "auto" else device)
        if precision == "int8" and chosen.type != "cpu":
            raise MinibertError("int8 runs on the CPU only: use --device cpu, or --precision auto")
        if precision == "int8" and not has_onednn():
            raise MinibertError("PyTorch has fast int8 products on x86 processors only: use --precision auto")
        if precision == "fp16" and chosen.type == "cpu":
            raise MinibertError("fp16 needs a GPU: use --precision auto")
        named = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
        return Runtime(chosen, named.get(precision) or _fastest_dtype(chosen), precision == "int8")

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def precision(self) -> str:
        return "int8" if self.int8 else {torch.bfloat16: "bf16", torch.float16: "fp16"}.get(self.dtype, "fp32")

    @property
    def tokens_per_pass(self) -> int:
        """A larger batch is run in several passes, which bounds memory and changes no result."""
        return 16384 if self.is_cuda else 2048

    def autocast(self) -> torch.autocast:
        half = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if half else None, enabled=half, cache_enabled=False)

    def seed(self, seed: int) -> None:
        # Only this device's generator: torch.manual_seed visits every backend, too slowly for each step.
        if self.is_cuda:
            torch.cuda.default_generators[self.device.index].manual_seed(seed)
        elif self.is_cpu:
            torch.default_generator.manual_seed(seed)
        else:
            torch.mps.manual_seed(seed)

    def own_randomness(self) -> AbstractContextManager[None]:
        """Puts PyTorch's generators back afterwards, so that seeding a run does not seed the caller's program."""
        return torch.random.fork_rng([self.device] if self.is_cuda else [])

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes this the current device, and turns running out of memory into advice."""
        if self.is_cpu:
            _keep_freed_memory()
        try:
            with torch.cuda.device(self.device if self.is_cuda else -1):
                yield
        except (RuntimeError, MemoryError) as error:
            full = ("out of memory", "can't allocate memory", "bad_alloc")
            if isinstance(error, RuntimeError) and not any(words in str(error) for words in full):
                raise
            raise MinibertError(
                f"out of memory on {self.device}: lower --max-length or --max-windows, use a smaller --model, or train "
                "with --gradient-checkpointing or a smaller --batch-size and a larger --accumulate"
            ) from error


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda", "mps") or number and not number.isdecimal():
        raise MinibertError(f"device must be auto, cpu, mps, cuda or cuda:N, not {name!r}")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))  # under torchrun, one GPU per process
    if kind == "cuda" and index >= torch.cuda.device_count() or kind == "mps" and not torch.backends.mps.is_available():
        raise MinibertError(f"PyTorch finds no device {name} on this machine: use --device auto")
    return torch.device(kind, index) if kind == "cuda" else torch.device(kind)


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # Without these instructions bf16 is emulated, and slower than fp32.
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


@functools.cache
def _keep_freed_memory() -> None:
    """glibc gives large freed blocks back to the system, and every step would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
