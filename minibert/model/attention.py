"""Multi-head self-attention: the only part of BERT that knows where a sequence ends.

A kernel turns queries, keys and values [tokens, 3, heads, head_size] into each head's output
[tokens, heads, head_size]. `explicit` is the definition: edit it, and training and prediction follow.
Only ModernBERT gives a kernel a `window`: a token then sees that many to each side, and no more.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .batch import Batch
from .config import Config

Kernel = Callable[..., Tensor]  # (qkv, batch, dropout), and perhaps window=
Tap = Callable[[str, Tensor], Tensor]  # is shown a named value, and returns the one to go on with


def explicit(
    qkv: Tensor, batch: Batch, dropout: float, tap: Tap = lambda name, value: value, window: int | None = None
) -> Tensor:
    """softmax(QKᵀ/√d)V as the paper writes it, one sequence at a time."""
    outputs = []
    for sequence in qkv.split(batch.lengths):
        query, key, value = sequence.permute(1, 2, 0, 3)  # each [heads, length, head_size]
        query, key, value = tap("query", query), tap("key", key), tap("value", value)
        # Dot products grow as √d, and would push the softmax to where it has no gradient.
        scores = tap("scores", query @ key.mT / math.sqrt(query.shape[-1]))  # [heads, length, length]
        if window is not None:
            scores = scores.masked_fill(~is_near(len(sequence), window, qkv.device), -math.inf)
        weights = tap("weights", scores.softmax(dim=-1))  # row i: where token i looks
        heads = tap("heads", F.dropout(weights, dropout) @ value)  # [heads, length, head_size]
        outputs.append(heads.transpose(0, 1))
    return torch.cat(outputs)


def is_near(length: int, window: int, device: torch.device) -> Tensor:
    """[length, length]: whether two tokens are within a window of each other."""
    places = torch.arange(length, device=device)
    return (places[:, None] - places).abs() <= window


def fused(qkv: Tensor, batch: Batch, dropout: float, window: int | None = None) -> Tensor:
    """PyTorch's fused kernel. It wants a rectangle, so it pads, and then takes the padding out again."""
    places = torch.arange(len(qkv), device=qkv.device) - batch.offsets[batch.owners]  # [tokens] within the sequence
    padded = qkv.new_zeros(len(batch.offsets) - 1, batch.longest, *qkv.shape[1:])
    padded[batch.owners, places] = qkv
    query, key, value = padded.permute(2, 0, 3, 1, 4)  # each [sequences, heads, longest, head_size]
    is_token = torch.arange(batch.longest, device=qkv.device) < batch.offsets.diff()[:, None]  # [sequences, longest]
    is_seen = is_token[:, None, None, :]
    if window is not None:  # Padding sees padding, since a softmax over nothing is NaN.
        is_seen = (is_seen | ~is_seen.mT) & is_near(batch.longest, window, qkv.device)
    heads = F.scaled_dot_product_attention(query, key, value, is_seen, dropout)
    return heads.transpose(1, 2)[batch.owners, places]


class Attention(nn.Module):
    """Projects each token to queries, keys and values, runs `kernel` on them, and mixes the heads."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads = config.heads
        self.dropout = config.attention_dropout
        # In training and prediction, fast/kernels.py may put a faster kernel here, such as `fused`, but only one
        # that has agreed with `explicit` as it is written now. With MINIBERT_PLAIN=1, none stands in.
        self.kernel: Kernel = explicit
        self.qkv = nn.Linear(config.hidden_size, 3 * config.hidden_size)  # one product is faster than three
        self.output = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, x: Tensor, batch: Batch, rows: Tensor | None = None) -> Tensor:  # x: [tokens, hidden]
        qkv = self.qkv(x).unflatten(-1, (3, self.heads, -1))  # [tokens, 3, heads, head_size]
        heads = self.kernel(qkv, batch, self.dropout if self.training else 0.0)
        if rows is not None:
            heads = heads[rows]
        return self.output(heads.flatten(1))  # the heads side by side, then mixed
