"""What a head does with a text, as numbers by which heads can be sorted (after Clark et al., 2019)."""

import numpy as np
import torch
from torch import Tensor


def habits(weights: list[Tensor], tokens: list[str], words: list[str | None]) -> dict[str, list[float] | None]:
    """For each habit, the share of attention that each head gives to it; or None if the text leaves no room for it.

    `weights` is [heads, tokens, tokens] for each layer. `words` has each token's word, and None for BERT's own.
    """
    position = np.arange(len(tokens))
    offset = position[None, :] - position[:, None]  # [from, to]
    spelling = np.array([word.casefold() if word else n for n, word in enumerate(words)], dtype=object)
    cells = {
        "next token": offset == 1,
        "previous token": offset == -1,
        "same token": offset == 0,
        "same word": (spelling[None, :] == spelling[:, None]) & (offset != 0),  # its other pieces, and its repeats
        "[SEP]": np.tile(np.array(tokens) == "[SEP]", (len(tokens), 1)),
    }
    return {name: _shares(weights, torch.from_numpy(where)) if where.any() else None for name, where in cells.items()}


def _shares(weights: list[Tensor], where: Tensor) -> list[float]:  # where: [tokens, tokens]
    """The mean is over the tokens that have such a place to look at."""
    totals = torch.cat([layer[:, where].sum(dim=1) for layer in weights]).nan_to_num()
    return [round(share, 4) for share in (totals / where.any(dim=1).sum()).tolist()]
