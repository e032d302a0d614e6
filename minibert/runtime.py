"""Where a model runs, and in what precision."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import nn

from .errors import MinibertError, argument, check_choice, first_line, is_launched, warn
from .fast.allocator import keeping_freed_memory
from .fast.cpu_layers import has_onednn
from .fast.forking import end_threads_before_each_fork
from .fast.known import is_plain, shared

GPUS = ("cuda", "mps")  # in the order in which "auto" tries them
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
PRECISIONS = ("auto", *DTYPES, "int8")
_generators = threading.RLock()  # PyTorch's belong to the whole process

# MKL picks its kernels for tanh, sqrt and the like at the first call. If two threads make that call at once, one
# can get a less exact kernel, and the run cannot be repeated. One number is too few to share among threads.
torch.ones(1, dtype=torch.float32, device="cpu").tanh()
end_threads_before_each_fork()


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype  # of the encoder's matrix products; weights, sums and LayerNorm stay in fp32
    int8: bool = False

    @staticmethod
    def choose(device: str | torch.device = "auto", precision: str = "auto", *, training: bool = False) -> "Runtime":
        check_choice("precision", precision, PRECISIONS)
        remedy = f"use {argument('precision', 'auto')}"
        if precision == "int8" and training:
            raise MinibertError(f"int8 is for prediction only: {remedy}")
        chosen = _choose_device("cpu" if precision == "int8" and device == "auto" else str(device))
        if precision == "int8" and not (chosen.type == "cpu" and has_onednn()):
            raise MinibertError(f"int8 runs on x86 CPUs only: {remedy}")
        if precision == "fp16" and chosen.type == "cpu":
            raise MinibertError(f"fp16 needs a GPU: {remedy}")
        return Runtime(chosen, DTYPES.get(precision) or _fastest_dtype(chosen), precision == "int8")

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def is_cuda_like(self) -> bool:
        """A GPU with the whole of PyTorch's support, which Apple's lacks."""
        return self.device.type not in ("cpu", "mps")

    @property
    def is_ampere_or_newer(self) -> bool:
        return self.is_cuda_like and _fastest_dtype(self.device) == torch.bfloat16

    @property
    def precision(self) -> str:
        return "int8" if self.int8 else next(name for name, dtype in DTYPES.items() if dtype == self.dtype)

    @property
    def tokens_per_pass(self) -> int:
        """A larger batch is run in several passes, which bounds memory and changes no result."""
        if self.int8:  # its many fp32 temporaries would otherwise be faulted in anew at each call
            return 1024
        return 16384 if self.is_cuda_like else 2048

    def autocast(self) -> torch.autocast:
        is_half = self.dtype != torch.float32
        # With the cache, a weight's cast from a pass under no_grad would be used again, and get no gradient.
        return torch.autocast(self.device.type, self.dtype if is_half else None, is_half, cache_enabled=False)

    def seed(self, seed: int) -> None:
        # Only this device's generator: torch.manual_seed visits every backend, too slowly for each step.
        (torch.default_generator if self.is_cpu else torch.get_device_module(self.device)).manual_seed(seed)

    @contextmanager
    def own_randomness(self) -> Iterator[None]:
        """Puts PyTorch's generators back afterwards, so that seeding a step seeds no other run, nor the caller."""
        with _generators, torch.random.fork_rng([] if self.is_cpu else [self.device], device_type=self.device.type):
            yield

    @contextmanager
    def running(self, *, training: bool) -> Iterator[None]:
        """Readies the process for work on this device, and puts it back afterwards."""
        with ExitStack() as undo:
            if self.is_cuda_like:
                undo.enter_context(torch.get_device_module(self.device).device(self.device))
            if self.is_cpu and not is_plain():
                undo.enter_context(keeping_freed_memory(then_trim=training))
            yield


@contextmanager
def in_mode(model: nn.Module, *, training: bool) -> Iterator[None]:
    """`model.train(training)`, after which each module has its own mode again."""
    others = [module for module in model.modules() if module.training != training]
    if others:
        model.train(training)
    try:
        yield
    finally:
        for module in others:
            vars(module)["training"] = not training


_in_eval_mode = functools.partial(in_mode, training=False)


@contextmanager
def evaluating(model: nn.Module, *, gradients: bool) -> Iterator[None]:
    """No dropout and no autocast, with or without gradients, whatever the caller has set."""
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(gradients),
        torch.autocast(next(model.parameters()).device.type, enabled=False),
        shared(_in_eval_mode, model),
    ):
        yield


@contextmanager
def advice_on_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        full = ("out of memory", "can't allocate memory", "bad_alloc")
        if isinstance(error, RuntimeError) and not any(words in str(error) for words in full):
            raise
        raise MinibertError(
            f"out of memory: use a smaller model, or train with {argument('gradient_checkpointing', True)}, a lower "
            f"{argument('max_length')} or {argument('max_windows')}, "
            f"or a smaller {argument('batch_size')} and a larger {argument('accumulate')}"
        ) from error


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        return _best_device()
    kind, _, number = name.partition(":")
    if kind not in ("cpu", *GPUS) or number and not number.isdecimal():
        raise MinibertError(f"{argument('device')} must be auto, cpu, mps, cuda or cuda:N, not {name!r}")
    if kind == "cpu":
        return torch.device("cpu")
    device = _gpu(kind, number)
    if failure := _failure(device):
        raise MinibertError(f"PyTorch cannot run on {device} ({failure}): use {argument('device', 'cpu')}")
    return device


@functools.cache
def _best_device() -> torch.device:
    for kind in (kind for kind in GPUS if torch.get_device_module(kind).is_available()):
        if not (failure := _failure(device := _gpu(kind, ""))):
            return device
        warn(f"PyTorch cannot run on {device} ({failure}), so it is not used")
    return torch.device("cpu")


def _gpu(kind: str, number: str) -> torch.device:
    own = os.environ.get("LOCAL_RANK", "0") if is_launched() else "0"  # under torchrun, one GPU per process
    index = int(number or own)
    if index >= torch.get_device_module(kind).device_count():
        raise MinibertError(f"PyTorch finds no device {kind}:{index} on this machine: use {argument('device', 'cpu')}")
    return torch.device(kind, index)


@functools.cache
def _failure(device: torch.device) -> str | None:
    """A GPU can be "available" and yet too old for the kernels that this PyTorch was built with."""
    try:
        x = torch.ones(8, 8, device=device)
        return None if float((x @ x + x).sum()) == 576 else "it gave a wrong sum"
    except (RuntimeError, AssertionError) as error:
        return first_line(error)[:100]


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cpu":  # without these instructions bf16 is emulated, and slower than fp32
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    if device.type == "mps":
        return torch.float32
    return torch.bfloat16 if torch.get_device_module(device).get_device_capability(device)[0] >= 8 else torch.float16
