"""Dropout for the CPU. PyTorch draws 64 random bits for each element, but 16 give the rate to within 0.00001."""

import math

import torch
from torch import Tensor, nn


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """1 to keep an element and 0 to drop it, with the shape and dtype of `like`."""
    count = like.numel()
    random_words = torch.empty(math.ceil(count / 4), dtype=torch.int64).random_(-(2**63), None)
    draws = random_words.view(torch.int16)[:count].view(like.shape)  # evenly from −2¹⁵ to 2¹⁵ − 1
    dropping_draws = min(round(rate * 2**16), 2**16 - 1)
    is_kept = draws.ge_(-(2**15) + dropping_draws)  # A comparison is only quick if it writes its inputs' dtype.
    return is_kept.to(like.dtype)


def cheap_dropout(module: nn.Dropout, x: Tensor) -> Tensor:
    """Stands in for `module.forward`."""
    if not module.training or not 0 < module.p < 1:
        return nn.Dropout.forward(module, x)
    kept = x * dropout_mask(x, module.p)
    return kept.mul_(1 / (1 - module.p))
