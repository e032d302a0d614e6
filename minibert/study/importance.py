"""How much each attention head matters.

Each head's output is multiplied by a gate that stands at 1. The size of the loss's gradient at a gate estimates what
ablating that head would change, and one backward pass gives it for all heads (Michel, Levy and Neubig, 2019).
"""

import functools

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..model.heads import Model
from ..runtime import evaluating
from ..training.examples import Examples
from .taps import Change, tapped


def head_importance(model: Model, examples: Examples, quiet: bool) -> np.ndarray:  # [layers, heads]
    layers = len(model.encoder.layers)
    rng = np.random.default_rng(0)

    def gate(layer: int, heads: Tensor) -> Tensor:  # heads: [heads, length, head_size]
        return heads * gates[layer, :, None, None]

    changes: dict[str, Change] = {f"layers.{n}.heads": functools.partial(gate, n) for n in range(layers)}
    with evaluating(model, gradients=True), tapped(model.encoder, changes):
        gates = next(model.parameters()).new_ones(layers, model.config.heads).requires_grad_()
        total = torch.zeros_like(gates)
        # One example at a time, or a head that helps some texts and harms others would seem to do nothing.
        for key in tqdm(examples.epoch(rng).tolist(), desc="head importance", disable=quiet or None, leave=False):
            loss = examples.loss(model, [examples.example(key, rng)])
            [gradient] = torch.autograd.grad(loss, gates)
            total += gradient.abs()
    return (total / examples.size).cpu().numpy()
