"""Faster attention kernels, and the choice among them.

`explicit`, in `model/attention.py`, says what attention is. A kernel stands in for it only after passing `trial.py`,
once per process. If none passes, as after an edit to `explicit`, then `explicit` itself runs, and one line says so.
"""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..errors import is_speaking, warn
from ..model import Attention, Batch, attention
from ..model.attention import Kernel
from ..model.modern import RotaryAttention
from ..runtime import Runtime, shared
from .dropout import dropout_mask
from .known import Inert, is_our_kernel, is_plain, replaced
from .linears import is_amd
from .trial import SHORT, Job, KernelFailure, check_kernel, with_window

SPARE_SCORES = 8192  # per head: the padding that costs about as much as starting another group
BLOCK = 64  # tokens, that `banded` takes together
STRIP = 512  # the most queries of a sequence that `grouped` takes at once
LONG = 96  # tokens, from which oneDNN's kernels for a new length repay their building within one text

# Standing in.


def choose_kernel(module: Attention, runtime: Runtime, *, training: bool) -> Kernel:
    """The kernel to put in place of `module.kernel`, for a module whose parts are all known."""
    head_size = module.output.in_features // module.heads
    window = _window_of(module)
    has_dropout = training and module.dropout > 0
    job = Job(runtime, module.heads, head_size, gradients=training, dropout=has_dropout, window=window)
    if training:  # The trial comes now, since torch.compile could not follow one inside a layer.
        return Inert(_stand_in, with_window(proven_kernel(job), window), window)
    return Inert(_stand_in, functools.partial(_run_proven, job), window)


@contextmanager
def fast_attention(model: nn.Module) -> Iterator[None]:
    """Inside the block, each `Attention` that still has our kernel gets a faster one, whatever is in or around it."""
    with ExitStack() as undo:
        for module in model.modules():
            if isinstance(module, Attention) and not is_plain():
                undo.enter_context(shared(_choosing_at_each_call, module))
        yield


def _choosing_at_each_call(module: Attention) -> AbstractContextManager:
    if not is_our_kernel(vars(module).get("kernel")):
        return nullcontext()
    window = _window_of(module)
    return replaced(module, "kernel", Inert(_stand_in, functools.partial(_choose_and_run, window), window))


def _window_of(module: Attention) -> int | None:
    return module.window if isinstance(module, RotaryAttention) else None


def _choose_and_run(window: int | None, qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    """Among a user's own modules, only the input tells the dtype and the sizes."""
    _, _, heads, head_size = qkv.shape
    job = Job(Runtime(qkv.device, qkv.dtype), heads, head_size, gradients=qkv.requires_grad, dropout=dropout > 0)
    return _run_proven(job._replace(window=window), qkv, batch, dropout)


def _run_proven(job: Job, qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    """A trial on a long sequence is slow, so the first answer to a short text does not wait for one."""
    kernel = proven_kernel(job._replace(long=batch.longest > SHORT))
    return with_window(kernel, job.window)(qkv, batch, dropout)


def _stand_in(
    kernel: Kernel, own_window: int | None, /, qkv: Tensor, batch: Batch, dropout: float, *more: object, **named: object
) -> Tensor:
    """An edited `Attention.forward` may hand `explicit` more arguments, such as a bias, which no other kernel takes."""
    expected = {} if own_window is None else {"window": own_window}
    if more or named.keys() != expected.keys() or named != expected:
        _complain_once(_back_to_explicit("no faster attention kernel takes other arguments"))
        edited: Callable[..., Tensor] = attention.explicit
        return edited(qkv, batch, dropout, *more, **named)
    return kernel(qkv, batch, dropout)


# Choosing.


class Verdict(NamedTuple):
    kernel: Kernel
    complaint: str | None = None  # why it is not the fastest kernel


_complained: set[tuple[Hashable, bool]] = set()


def version_of(function: Callable) -> Hashable:
    """Changes when a function is patched, and when a notebook reloads it, which swaps its code in place."""
    return function, getattr(function, "__code__", None)


def proven_kernel(job: Job) -> Kernel:
    """The fastest kernel for a job that agrees with `explicit`."""
    verdict = _verdict(job, _usual_kernel(job), _half_precision_kernel(job), version_of(attention.explicit))
    _complain_once(verdict)
    return verdict.kernel


def _complain_once(verdict: Verdict) -> None:
    """Each job would say much the same, so only the first speaks."""
    subject = (version_of(attention.explicit), verdict.kernel is _explicit_in_fp32)
    if verdict.complaint and subject not in _complained and is_speaking():
        warn(verdict.complaint)
        _complained.add(subject)


@functools.cache
def _verdict(job: Job, usual: Kernel, faster: Kernel | None, _version_of_explicit: Hashable) -> Verdict:
    # Half precision would hide a small edit in its rounding, so the usual kernel is always tried in fp32 first.
    in_fp32 = job._replace(runtime=replace(job.runtime, dtype=torch.float32))
    if failure := _failure(usual, in_fp32):
        return _back_to_explicit(failure)

    complaint = None
    if faster:
        failure = _failure(faster, job)
        if not failure:
            return Verdict(faster)
        complaint = f"{failure}; a slower kernel is used"

    if job != in_fp32 and (failure := _failure(usual, job)):
        return _back_to_explicit(failure)
    return Verdict(usual, complaint)


def _back_to_explicit(failure: str) -> Verdict:
    return Verdict(_explicit_in_fp32, f"{failure}; `explicit` in model/attention.py is used, and is slower")


def _failure(kernel: Kernel, job: Job) -> str | None:
    try:
        _check_arguments_of_explicit(job.window)
        check_kernel(kernel, job)
    except KernelFailure as failure:
        return f"{kernel.__name__} attention does not work as a stand-in on {job.runtime.device} ({failure})"
    return None


def _check_arguments_of_explicit(window: int | None) -> None:
    try:
        inspect.signature(with_window(attention.explicit, window)).bind("qkv", "batch", "dropout")
    except (TypeError, ValueError):
        raise KernelFailure("the explicit kernel takes other arguments") from None


def _usual_kernel(job: Job) -> Kernel:
    if job.dropout and not job.runtime.is_cpu and not job.runtime.is_cuda_like:
        return fused_unless_frozen
    if job.window:
        return banded
    if job.runtime.is_cpu:
        return grouped if job.dropout else by_length
    return attention.fused


def _half_precision_kernel(job: Job) -> Kernel | None:
    is_half = job.runtime.dtype in (torch.bfloat16, torch.float16)
    if is_half and job.runtime.is_ampere_or_newer and job.head_size % 8 == 0:
        return flash
    is_prediction = not job.gradients and not job.dropout
    if is_prediction and not job.window and wants_unfused(job.runtime):
        return unfused
    return None


def wants_unfused(runtime: Runtime) -> bool:
    return runtime.is_cpu and runtime.dtype == torch.bfloat16 and is_amd() and torch.cpu._is_avx512_bf16_supported()


def _explicit_in_fp32(qkv: Tensor, batch: Batch, dropout: float, window: int | None = None) -> Tensor:
    """An edit that adds an fp32 tensor could not go on in half precision. In training, autocast sees to that."""
    return with_window(attention.explicit, window)(qkv.float(), batch, dropout).to(qkv.dtype)


# Kernels for a GPU, besides `fused`.


def flash(qkv: Tensor, batch: Batch, dropout: float, window: int | None = None) -> Tensor:
    """Reads the unpadded batch as it is. A private operator, because the public `varlen_attn` has no dropout."""
    if qkv.dtype == torch.float32:  # Flash attention has no fp32, and a user's loss may turn autocast off.
        return with_window(attention.fused, window)(qkv, batch, dropout)
    query, key, value = qkv.unbind(1)  # each [tokens, heads, head_size]
    offsets, longest = batch.offsets, batch.longest
    heads, *_ = torch.ops.aten._flash_attention_forward(
        query,
        key,
        value,
        offsets,
        offsets,
        longest,
        longest,
        dropout,
        is_causal=False,
        return_debug_mask=False,
        window_size_left=window,
        window_size_right=window,
    )
    return heads


def fused_unless_frozen(qkv: Tensor, batch: Batch, dropout: float, window: int | None = None) -> Tensor:
    """For Apple's GPUs, whose fused kernel refuses dropout where no gradient is wanted."""
    is_refused = dropout and not qkv.requires_grad
    return with_window(attention.explicit if is_refused else attention.fused, window)(qkv, batch, dropout)


# The kernel for a window, on any device.


def banded(qkv: Tensor, batch: Batch, dropout: float, window: int) -> Tensor:
    """Cuts the whole batch into blocks of queries. Each meets only its own keys, and a window's more to each side."""
    if batch.longest <= window + 1:  # The window hides nothing.
        return by_length(qkv, batch, dropout) if qkv.is_cpu else attention.fused(qkv, batch, dropout)
    tokens, span = len(qkv), window + BLOCK + window
    spare = -tokens % BLOCK
    padded = F.pad(qkv, (0, 0, 0, 0, 0, 0, window, spare + window))
    query, key, value = padded.unbind(1)  # each [padded tokens, heads, head_size]
    query = query[window:-window].unflatten(0, (-1, BLOCK)).transpose(1, 2)  # [blocks, heads, BLOCK, head_size]
    key, value = (part.unfold(0, span, BLOCK).mT for part in (key, value))  # views: [blocks, heads, span, head_size]

    # The padding counts as one more sequence, so that every query sees at least itself.
    owners = F.pad(batch.owners, (window, spare + window), value=-1).unfold(0, span, BLOCK)  # [blocks, span]
    is_same_sequence = owners[:, window:-window, None] == owners[:, None, :]  # [blocks, BLOCK, span]
    is_seen = is_same_sequence & attention.is_near(span, window, qkv.device)[window:-window]
    heads = F.scaled_dot_product_attention(query, key, value, is_seen[:, None], dropout)
    return heads.transpose(1, 2).flatten(0, 1)[:tokens]


# Kernels for the CPU, where padding every sequence to the longest costs real time.


def by_length(
    qkv: Tensor, batch: Batch, dropout: float, attend: Callable[..., Tensor] = F.scaled_dot_product_attention
) -> Tensor:
    """For prediction. Neighbours of equal length are a rectangle already: no copy, no padding, no mask."""
    shapes = [(len(list(run)), length) for length, run in itertools.groupby(batch.lengths)]
    rectangles = qkv.split([count * length for count, length in shapes])
    outputs = []
    for rectangle, shape in zip(rectangles, shapes, strict=True):
        query, key, value = rectangle.unflatten(0, shape).permute(2, 0, 3, 1, 4)  # each [count, heads, length, size]
        heads = attend(query, key, value, dropout_p=dropout)
        outputs.append(heads.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs)


def unfused(qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    """For bf16 on AMD processors. SDPA multiplies with MKL, which is no faster there than in fp32; `@` uses oneDNN."""
    return by_length(qkv, batch, dropout, _attend_unfused_if_long)


def _attend_unfused_if_long(queries: Tensor, keys: Tensor, values: Tensor, dropout_p: float) -> Tensor:
    _, _, length, head_size = queries.shape
    if length < LONG:
        return F.scaled_dot_product_attention(queries, keys, values, dropout_p=dropout_p)
    outputs = []
    for sequence in zip(queries / math.sqrt(head_size), keys, values, strict=True):  # One at a time makes few shapes.
        query, key, value = (part.bfloat16().contiguous() for part in sequence)  # each [heads, length, head_size]
        weights = (query @ key.mT).softmax(dim=-1)
        outputs.append(F.dropout(weights, dropout_p) @ value)
    return torch.stack(outputs).to(queries.dtype)  # int8's layers give and take fp32.


def grouped(qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    """For training, where dropout would send SDPA to a slow fp32 path. Neighbours of similar length share a group."""
    if dropout == 1:
        return qkv[:, 2] * 0
    plan = _plan(batch.lengths, qkv.dtype)
    padded = qkv.index_select(0, plan.token_of_slot)  # [slots, 3, heads, head_size]
    groups = padded.split([mask.numel() for mask in plan.masks])
    outputs = []
    for group, mask in zip(groups, plan.masks, strict=True):
        rectangle = group.unflatten(0, (len(mask), -1))
        query, key, value = rectangle.permute(2, 0, 3, 1, 4).contiguous()  # each [count, heads, width, head_size]
        strips = query.split(STRIP, dim=2)
        if len(strips) == 1:
            heads = _attend_unscaled(query, key, value, mask, dropout)
        else:  # The weights would take gigabytes, so the backward pass computes them again, a strip at a time.
            attend = functools.partial(checkpoint, _attend_unscaled, use_reentrant=False)
            heads = torch.cat([attend(strip, key, value, mask, dropout) for strip in strips], dim=2)
        outputs.append(heads.transpose(1, 2).flatten(0, 1))
    heads = torch.cat(outputs).index_select(0, plan.slot_of_token)
    return heads / (1 - dropout)  # Dropout's scaling comes here, where there are fewest numbers.


def _attend_unscaled(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float) -> Tensor:
    """Attention, but for the factor by which dropout scales the weights that it keeps."""
    scores = query / math.sqrt(query.shape[-1]) @ key.mT
    weights = scores.add_(mask).softmax(dim=-1)
    del scores  # It is as large as the weights, and the backward pass does not need it.
    if dropout:
        # This is weights × mask, since no weight is over 1; but the backward pass need not keep the mask.
        weights = dropout_mask(weights, dropout).sub_(1).add_(weights).relu_()
    return weights @ value


class _Plan(NamedTuple):
    """How `grouped` pads a batch. A slot is a place in a padded sequence."""

    token_of_slot: Tensor  # [slots]; padding repeats the token before it
    slot_of_token: Tensor  # [tokens]
    masks: list[Tensor]  # for each group, [count, 1, 1, width]: 0 at a token and −∞ at padding


@functools.lru_cache(maxsize=1)  # Every layer asks for the same plan.
def _plan(lengths: tuple[int, ...], dtype: torch.dtype) -> _Plan:
    groups: list[list[int]] = [[]]
    for length in lengths:
        if _wasted_scores([*groups[-1], length]) > SPARE_SCORES:
            groups.append([])
        groups[-1].append(length)

    masks, flags = [], []
    for group in groups:
        is_token = torch.arange(_width(max(group))) < torch.tensor(group)[:, None]  # [count, width]
        masks.append(torch.where(is_token, 0.0, -math.inf).to(dtype)[:, None, None, :])
        flags.append(is_token.flatten())
    holds_token = torch.cat(flags)  # [slots]
    return _Plan(holds_token.cumsum(0) - 1, holds_token.nonzero().flatten(), masks)


def _wasted_scores(lengths: list[int]) -> int:
    """How many more scores a head computes for these sequences as one group than for each alone."""
    return len(lengths) * _width(max(lengths)) ** 2 - sum(_width(length) ** 2 for length in lengths)


def _width(length: int) -> int:
    return 16 * math.ceil(length / 16)  # With few shapes, oneDNN reuses its kernels.
