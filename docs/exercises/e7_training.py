"""Exercise 7: one step of pre-training.

`masked` is a batch whose ids have been through exercise 6, `rows` are the picked tokens' rows, [picked], and `targets`
are the ids that stood there, [picked].
"""

import torch

from minibert.model import Batch, PretrainingModel


def mlm_loss(network: PretrainingModel, masked: Batch, rows: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The mean cross-entropy over the picked tokens. The others do not count, since BERT could just copy them.

    `network(masked, rows)` returns a pair: the MLM logits, [picked, vocabulary], and the NSP logits, unused here.
    """
    raise NotImplementedError


def train_step(
    network: PretrainingModel,
    optimizer: torch.optim.Optimizer,
    masked: Batch,
    rows: torch.Tensor,
    targets: torch.Tensor,
) -> None:
    """Make one update from this batch's `mlm_loss` alone. It is called again and again, with the same optimizer.

    Before the weights move, clip the gradient, so that one odd batch cannot undo much: take all the weights' gradients
    as one long vector, and if its norm is over 1, scale it down to 1. `torch.nn.utils` has a function for that.
    Leave the network in the mode that it is in: the check has turned dropout off.
    """
    raise NotImplementedError
