"""Exercise 8: change the architecture, to rotary positions (RoPE; Su et al., 2021).

BERT learns a vector for each position, and has to find out for itself that 7 is next to 8. Most later models have no
such vectors. They take the numbers of a query or a key in pairs, as points in a plane, and turn each point by an angle
that grows with the token's position. A dot product depends on the angle between two points, so a score then depends on
how far apart two tokens are, and not on where they are.

When the check passes, run `pretrain_small.py`, which is beside this file.
"""

import torch

from minibert.model import Attention, Batch


def rotate(x: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """`x` is [tokens, heads, head_size], and so is the result. `positions` is [tokens].

    With D for head_size, there are D/2 pairs. Pair i, counted from 0, is a = x[..., i] and b = x[..., i + D/2].
    Its angle is position / 10000 ** (2i / D), so the first pairs turn fast and the last ones slowly.
    Then a becomes a·cos(angle) − b·sin(angle), and b becomes a·sin(angle) + b·cos(angle), each in its own place.
    """
    raise NotImplementedError


class RotaryAttention(Attention):
    def forward(self, x: torch.Tensor, batch: Batch, rows: torch.Tensor | None = None) -> torch.Tensor:
        """Start from a copy of `Attention.forward`, in minibert/model/attention.py.

        Before `qkv` goes to `self.kernel`, rotate its queries and keys by `batch.positions`. The values stay as they
        are. Build a new `qkv`, as `torch.stack` does: writing into the old one can spoil the backward pass.
        """
        raise NotImplementedError
