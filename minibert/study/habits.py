"""Where each attention head tends to look in one text (after Clark et al., 2019), and which heads stand out.

Heads are numbered on through the layers here: with 12 to a layer, head 13 is the second of layer 1.
"""

import numpy as np
import torch
from torch import Tensor

from .reading import Reading

Habits = dict[str, list[float] | None]  # for each place, every head's share of attention; None if the text lacks it
LEADERS = 5  # So many of the best heads at each habit come before all others.


def measure_habits(reading: Reading, layers: list[Tensor]) -> Habits:  # layers: each [heads, tokens, tokens]
    return {name: _shares(layers, cells) for name, cells in _places(reading).items()}


def most_telling(reading: Reading, layers: list[Tensor], habits: Habits) -> list[int]:
    """Every head, in the order of interest: the leaders at each habit, and then each layer's sharpest, in turn.

    A sharp head picks out single words, as those that follow syntax do. A broad one shows little more than a blur.
    """
    rankings = [np.argsort(shares)[::-1] for shares in habits.values() if shares]
    leaders = np.stack(rankings, axis=1)[:LEADERS]  # [LEADERS, habits]

    is_word = torch.tensor([word is not None for word in reading.words()])  # [tokens]
    sharpness = torch.stack([(layer * is_word).amax(dim=2).mean(dim=1) for layer in layers])  # [layers, heads]
    numbers = torch.arange(sharpness.numel()).view_as(sharpness)
    sharpest = numbers.gather(1, sharpness.argsort(dim=1, descending=True)).T  # [heads, layers]

    with_repeats = leaders.flatten().tolist() + sharpest.flatten().tolist()
    return list(dict.fromkeys(with_repeats))


def _places(reading: Reading) -> dict[str, np.ndarray]:
    """Places at which a head may look, each as the cells of an attention map [from, to]."""
    tokenizer = reading.tokenizer
    ids = reading.tokens().ids
    positions = np.arange(len(ids))
    offsets = positions[None, :] - positions[:, None]
    spellings = np.array([(word or "").casefold() for word in reading.words()])  # A special token has none.
    is_word = spellings != ""
    is_same_word = (spellings[None, :] == spellings[:, None]) & is_word
    segments = np.array(reading.segments())
    is_across = segments[None, :] != segments[:, None]
    return {
        "next token": offsets == 1,
        "previous token": offsets == -1,
        "same token": offsets == 0,
        "same word": is_same_word & (offsets != 0),  # its other pieces, and its repeats
        "other segment": is_across & is_word[None, :] & is_word[:, None],
        tokenizer.show(tokenizer.sep): np.tile(ids == tokenizer.sep, (len(ids), 1)),
    }


def _shares(layers: list[Tensor], cells: np.ndarray) -> list[float] | None:
    """The share of attention that each head gives to some cells, as a mean over the tokens that have such a cell."""
    tokens_with_cells = int(cells.any(axis=1).sum())
    if tokens_with_cells == 0:
        return None
    totals = torch.cat([(layer * torch.from_numpy(cells)).sum(dim=(1, 2)) for layer in layers])  # [layers × heads]
    return [round(share, 4) for share in (totals / tokens_with_cells).tolist()]
