"""Attention kernels for the CPU, where padding every sequence to the longest costs real time."""

import functools
import itertools
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..model.batch import Batch
from .cpu_layers import dropout_mask, round_up

SPARE_SCORES = 8192  # per head: padding that costs about as much as starting another group
LONG = 96  # tokens, from which oneDNN's kernels for a new length repay their building within one text
Attend = Callable[..., Tensor]  # called as SDPA is


def by_length(qkv: Tensor, batch: Batch, dropout: float, attend: Attend = F.scaled_dot_product_attention) -> Tensor:
    """For prediction. Neighbours of equal length are a rectangle already: no copy, no padding, no mask."""
    runs = [(len(list(run)), length) for length, run in itertools.groupby(batch.lengths)]
    outputs = []
    for run, shape in zip(qkv.split([count * length for count, length in runs]), runs, strict=True):
        query, key, value = run.unflatten(0, shape).permute(2, 0, 3, 1, 4)  # each [count, heads, length, head_size]
        outputs.append(attend(query, key, value, dropout_p=dropout).transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs)


def unfused_if_long(query: Tensor, key: Tensor, value: Tensor, dropout_p: float) -> Tensor:
    """For bf16 on AMD processors. SDPA multiplies with MKL, which is no faster there than in fp32; `@` uses oneDNN."""
    if query.shape[2] < LONG:
        return F.scaled_dot_product_attention(query, key, value, dropout_p=dropout_p)
    outputs = []
    for sequence in zip(query / math.sqrt(query.shape[-1]), key, value, strict=True):  # singly, for fewer shapes
        q, k, v = (part.bfloat16().contiguous() for part in sequence)  # each [heads, length, head_size]
        outputs.append(F.dropout((q @ k.mT).softmax(dim=-1), dropout_p) @ v)
    return torch.stack(outputs).to(query.dtype)  # int8's layers give and take fp32


def grouped(qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    """For training, where dropout would send SDPA to a slow fp32 path. Neighbours of similar length share a group."""
    if dropout == 1:
        return qkv[:, 2] * 0
    sources, slots, masks = _plan(batch.lengths, qkv.dtype)
    groups = qkv.index_select(0, sources).split([mask.numel() for mask in masks])
    outputs = []
    for group, mask in zip(groups, masks, strict=True):  # mask: [count, 1, 1, width]
        query, key, value = group.unflatten(0, (len(mask), -1)).permute(2, 0, 3, 1, 4).contiguous()
        weights = (query / math.sqrt(query.shape[-1]) @ key.mT).add_(mask).softmax(dim=-1)
        if dropout:  # weights × mask, since no weight is over 1; but the backward pass need not keep the mask
            weights = dropout_mask(weights, dropout).sub_(1).add_(weights).relu_()
        outputs.append((weights @ value).transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs).index_select(0, slots) / (1 - dropout)  # rescaled here, where there are fewest numbers


@functools.lru_cache(maxsize=1)  # every layer asks for the same plan
def _plan(lengths: tuple[int, ...], dtype: torch.dtype) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The token that fills each padded slot, the slot of each token, and each group's additive mask."""
    groups: list[list[int]] = [[]]
    for length in lengths:
        joined = [*groups[-1], length]
        padding = len(joined) * _width(joined) ** 2 - sum(_width([n]) ** 2 for n in joined)
        if padding > SPARE_SCORES:
            groups.append([])
        groups[-1].append(length)
    is_token = [torch.arange(_width(group)) < torch.tensor(group)[:, None] for group in groups]  # [count, width]
    flat = torch.cat([real.flatten() for real in is_token])
    masks = [torch.where(real, 0.0, -math.inf).to(dtype)[:, None, None, :] for real in is_token]
    return flat.cumsum(0) - 1, flat.nonzero().flatten(), masks


def _width(lengths: list[int]) -> int:
    return round_up(max(lengths), 16)  # few shapes, so that oneDNN reuses its kernels
