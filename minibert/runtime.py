"""Where a model runs and in what precision, and how the process is readied for it and put back."""

import ctypes
import functools
import os
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import nn

from .errors import MinibertError, argument, check_choice, first_line, is_launched, warn

GPUS = ("cuda", "mps")  # in the order in which "auto" tries them
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
PRECISIONS = ("auto", *DTYPES, "int8")
AnyModule = TypeVar("AnyModule", bound=nn.Module)

_generators_lock = threading.RLock()  # PyTorch's random generators belong to the whole process.


@dataclass(frozen=True)
class Runtime:
    """A device and a precision. `Runtime.choose` makes one from a user's options."""

    device: torch.device
    dtype: torch.dtype  # of the encoder's matrix products; weights, sums and LayerNorm stay in fp32
    int8: bool = False

    @staticmethod
    def choose(device: str | torch.device = "auto", precision: str = "auto", *, training: bool = False) -> "Runtime":
        check_choice("precision", precision, PRECISIONS)
        remedy = f"use {argument('precision', 'auto')}"
        is_int8 = precision == "int8"
        if is_int8 and training:
            raise MinibertError(f"int8 is for prediction only: {remedy}")
        if is_int8 and device == "auto":
            device = "cpu"
        chosen = _choose_device(str(device))
        if is_int8 and not (chosen.type == "cpu" and has_onednn()):
            raise MinibertError(f"int8 runs on x86 CPUs only: {remedy}")
        if precision == "fp16" and chosen.type == "cpu":
            raise MinibertError(f"fp16 needs a GPU: {remedy}")
        dtype = DTYPES.get(precision) or _fastest_dtype(chosen)
        return Runtime(chosen, dtype, is_int8)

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
        if self.int8:
            return "int8"
        return next(name for name, dtype in DTYPES.items() if dtype == self.dtype)

    @property
    def tokens_per_pass(self) -> int:
        """A larger batch is run in several passes, which bounds memory and changes no result."""
        if self.int8:  # Its many fp32 temporaries would otherwise be faulted in anew at each call.
            return 1024
        return 16384 if self.is_cuda_like else 2048

    def autocast(self) -> torch.autocast:
        """Mixed precision: inside it, matrix products are in `dtype`."""
        is_half = self.dtype != torch.float32
        # With the cache, a weight's cast from a pass under no_grad would be used again, and get no gradient.
        return torch.autocast(self.device.type, self.dtype if is_half else None, is_half, cache_enabled=False)

    def seed(self, seed: int) -> None:
        """Seed this device's generator alone. `torch.manual_seed` visits every backend, too slowly for each step."""
        if self.is_cpu:
            torch.default_generator.manual_seed(seed)
        else:
            torch.get_device_module(self.device).manual_seed(seed)

    @contextmanager
    def own_randomness(self) -> Iterator[None]:
        """Puts PyTorch's generators back afterwards, so that seeding a step seeds no other run, nor the caller."""
        gpus = [] if self.is_cpu else [self.device]
        with _generators_lock, torch.random.fork_rng(gpus, device_type=self.device.type):
            yield

    def running(self) -> AbstractContextManager:
        """Makes this GPU the current one for the length of a block."""
        if self.is_cuda_like:
            return torch.get_device_module(self.device).device(self.device)
        return nullcontext()


# Choosing a device.


def has_onednn() -> bool:
    """Whether PyTorch has Intel's library of kernels for x86 processors, which it also calls MKL-DNN."""
    return torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        return _best_device()
    kind, _, number = name.partition(":")
    if kind not in ("cpu", *GPUS) or (number and not number.isdecimal()):
        raise MinibertError(f"{argument('device')} must be auto, cpu, mps, cuda or cuda:N, not {name!r}")
    if kind == "cpu":
        return torch.device("cpu")
    device = _gpu(kind, int(number) if number else _own_index())
    if failure := _failure(device):
        raise MinibertError(f"PyTorch cannot run on {device} ({failure}): use {argument('device', 'cpu')}")
    return device


@functools.cache
def _best_device() -> torch.device:
    for kind in GPUS:
        if not torch.get_device_module(kind).is_available():
            continue
        device = _gpu(kind, _own_index())
        failure = _failure(device)
        if not failure:
            return device
        warn(f"PyTorch cannot run on {device} ({failure}), so it is not used")
    return torch.device("cpu")


def _own_index() -> int:
    """Under torchrun, each process has a GPU of its own."""
    return int(os.environ.get("LOCAL_RANK", "0")) if is_launched() else 0


def _gpu(kind: str, index: int) -> torch.device:
    if index >= torch.get_device_module(kind).device_count():
        raise MinibertError(f"PyTorch finds no device {kind}:{index} on this machine: use {argument('device', 'cpu')}")
    return torch.device(kind, index)


@functools.cache
def _failure(device: torch.device) -> str | None:
    """A GPU can be "available" and yet too old for the kernels that this PyTorch was built with."""
    try:
        x = torch.ones(8, 8, device=device)
        total = float((x @ x + x).sum())
    except (RuntimeError, AssertionError) as error:
        return first_line(error)[:100]
    return None if total == 8 * 8 * 9 else "it gave a wrong sum"


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cpu":  # Without these instructions bf16 is emulated, and slower than fp32.
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    if device.type == "mps":
        return torch.float32
    generation, _ = torch.get_device_module(device).get_device_capability(device)
    return torch.bfloat16 if generation >= 8 else torch.float16


# Running a model, whatever mode its caller has left it in.


@contextmanager
def in_mode(model: nn.Module, *, training: bool) -> Iterator[None]:
    """`model.train(training)`, after which each module has its own mode again."""
    switched = [module for module in model.modules() if module.training != training]
    if switched:
        model.train(training)
    try:
        yield
    finally:
        for module in switched:
            vars(module)["training"] = not training  # `nn.Module.__setattr__` is slow enough to show in a short call.


def _in_eval_mode(model: nn.Module) -> AbstractContextManager:
    return in_mode(model, training=False)


@contextmanager
def evaluating(model: nn.Module, *, gradients: bool) -> Iterator[None]:
    """No dropout and no autocast, with or without gradients, whatever the caller has set."""
    device = next(model.parameters()).device
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(gradients),
        torch.autocast(device.type, enabled=False),
        shared(_in_eval_mode, model),
    ):
        yield


@dataclass
class _SharedChange:
    open_blocks: int = 0
    undo: ExitStack = field(default_factory=ExitStack)


_shared_changes: dict[tuple[Callable, nn.Module], _SharedChange] = {}
_changes_lock = threading.RLock()


@contextmanager
def shared(change: Callable[[AnyModule], AbstractContextManager], module: AnyModule) -> Iterator[None]:
    """`with change(module)`, for blocks that overlap on several threads: the first enters, and the last leaves."""
    key = (change, module)
    with _changes_lock:
        state = _shared_changes.get(key) or _SharedChange()
        if state.open_blocks == 0:
            state.undo.enter_context(change(module))
            _shared_changes[key] = state
        state.open_blocks += 1
    try:
        yield
    finally:
        with _changes_lock:
            state.open_blocks -= 1
            if state.open_blocks == 0:
                del _shared_changes[key]
                state.undo.close()


@contextmanager
def advice_on_memory() -> Iterator[None]:
    """Turns running out of memory into one line that names the options that help."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not _is_out_of_memory(error):
            raise
        raise MinibertError(
            f"out of memory: use a smaller model, or train with {argument('gradient_checkpointing', True)}, a lower "
            f"{argument('max_length')} or {argument('max_windows')}, "
            f"or a smaller {argument('batch_size')} and a larger {argument('accumulate')}"
        ) from error


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    # PyTorch has no class for it on the CPU, on MPS or outside CUDA's allocator, so there only the words tell.
    return any(words in str(error) for words in ("can't allocate memory", "bad_alloc", "out of memory"))


# Two faults of PyTorch's libraries, which are headed off as minibert is imported.


def _make_first_mkl_call() -> None:
    """MKL picks its kernels for tanh, sqrt and the like at the first call.

    If two threads make that call at once, one can get a less exact kernel, and the run cannot be repeated.
    """
    torch.ones(1, dtype=torch.float32, device="cpu").tanh()  # One number is too few to share among threads.


def _end_threads_before_each_fork() -> None:
    """GNU OpenMP's threads do not survive a fork, and a child that is given work would wait for them for ever.

    Once they are ended, parent and child each start their own again when they next need them.
    """
    if not hasattr(os, "register_at_fork"):
        return
    pause = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)
    if pause:
        omp_pause_soft = 1
        os.register_at_fork(before=lambda: pause(omp_pause_soft))


_make_first_mkl_call()
_end_threads_before_each_fork()
