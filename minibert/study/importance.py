"""How much each attention head matters.

Each head's output is multiplied by a gate that stands at 1. The size of the loss's gradient at a gate estimates what
ablating that head would change, and one backward pass gives it for all heads (Michel, Levy and Neubig, 2019).
"""

import functools

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..engine.batches import move
from ..engine.task import Task
from ..model.batch import Batch
from ..model.heads import Model
from .taps import Change, tapped


@torch.enable_grad()
def head_importance(model: Model, task: Task, quiet: bool) -> np.ndarray:  # [layers, heads]
    config, device, rng = model.config, next(model.parameters()).device, np.random.default_rng(0)
    gates = torch.ones(config.layers, config.heads, device=device, requires_grad=True)

    def gate(layer: int, heads: Tensor) -> Tensor:  # heads: [heads, length, head_size]
        return heads * gates[layer, :, None, None]

    changes: dict[str, Change] = {f"layers.{n}.heads": functools.partial(gate, n) for n in range(config.layers)}
    total = torch.zeros_like(gates)
    with tapped(model.encoder, changes):
        # One example at a time, or a head that helps some texts and harms others would seem to do nothing.
        for key in tqdm(task.epoch(rng).tolist(), desc="head importance", disable=quiet or None, leave=False):
            example = task.example(key, rng)
            targets = [move(target, device) for target in task.targets([example])]
            loss = task.loss(model, move(Batch.pack(example.sequences), device), targets)
            total += torch.autograd.grad(loss, gates)[0].abs()
    return (total / task.size).cpu().numpy()
