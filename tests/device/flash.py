"""The two operators of flash attention, which the CPU lacks, with the demands that CUDA's make."""

import torch

from tests.device.gpu import gpu


def forward(query, key, value, offsets, key_offsets, longest, longest_key, dropout, is_causal, debug, **others):
    window = {side: others.pop(side) for side in ("window_size_left", "window_size_right") if side in others}
    demands = {
        "capability 8 or more": gpu.capability[0] >= 8,
        "fp16 or bf16": {query.dtype, key.dtype, value.dtype} in ({torch.float16}, {torch.bfloat16}),
        "a head size that is a multiple of 8": query.shape[-1] % 8 == 0,
        "a contiguous last dimension": query.stride(-1) == key.stride(-1) == value.stride(-1) == 1,
        "int32 offsets that cover the tokens": offsets.dtype == torch.int32 and offsets[-1] == len(query),
        "the longest length": min(longest, longest_key) >= offsets.diff().max(),
        "BERT's kind of attention": torch.equal(offsets, key_offsets) and not (is_causal or debug or others),
    }
    for demand, is_met in demands.items():
        if not is_met:
            raise RuntimeError(f"flash attention needs {demand}")
    seed = torch.randint(2**62, ()) if dropout else torch.tensor(0)
    weights, kept = _weights(query, key, offsets, dropout, seed, **window)
    output = torch.einsum("hqk,khd->qhd", weights * kept, value.float()).to(query.dtype).contiguous()
    return output, torch.empty(0), seed, torch.empty(0), torch.empty(0)


def backward(
    gradient, query, key, value, output, _sums, offsets, _key_offsets, _q, _k, dropout, _causal, seed, *_, **window
):
    weights, kept = _weights(query, key, offsets, dropout, seed, **window)
    of_weights = torch.einsum("qhd,khd->hqk", gradient.float(), value.float()) * kept
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True)) / query.shape[-1] ** 0.5
    return (
        torch.einsum("hqk,khd->qhd", of_scores, key.float()).to(query.dtype),
        torch.einsum("hqk,qhd->khd", of_scores, query.float()).to(query.dtype),
        torch.einsum("hqk,qhd->khd", weights * kept, gradient.float()).to(query.dtype),
    )


def _weights(query, key, offsets, dropout, seed, window_size_left=None, window_size_right=None):
    """The attention weights and dropout's factors, each [heads, tokens, tokens]."""
    owners = torch.repeat_interleave(offsets.diff())
    scores = torch.einsum("qhd,khd->hqk", query.float(), key.float()) / query.shape[-1] ** 0.5
    is_seen = owners[:, None] == owners
    if window_size_left is not None:  # Both of a window's ends are inside it.
        is_seen = is_seen.triu(-window_size_left)
    if window_size_right is not None:
        is_seen = is_seen.tril(window_size_right)
    weights = scores.masked_fill(~is_seen, -torch.inf).softmax(-1)
    if not dropout:
        return weights, 1.0
    draws = torch.rand(weights.shape, generator=torch.Generator().manual_seed(int(seed)))
    return weights, (draws >= dropout) / (1 - dropout)
