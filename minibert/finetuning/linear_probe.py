"""A new head that starts as a linear probe: a regression on the frozen encoder's vectors (Kumar et al., 2022).

A model that was trained for sentence vectors tells many labels apart already. Under a random head, the first updates
would bend those vectors to suit noise, and a few rows could not bend them back.
"""

import torch
from torch import Tensor

from ..model.heads import FineTunedModel
from ..runtime import Runtime
from ..tasks.options import FitOptions
from ..tasks.task import Objective
from .head import SAMPLE, SAMPLE_PER_LABEL, Head, sample
from .start import Start

# It is scikit-learn's C = 10. With less, the probe would leave no loss for the encoder to learn from.
PENALTY = 0.05
ITERATIONS = 50


def suits_probe(start: Start, objective: Objective, options: FitOptions) -> bool:
    """Whether the head is given the very vectors that the model was trained for, and has one answer for each."""
    task, form = objective.task, objective.split.inputs.form
    reads_one_text = not form.pairs and form.aux == "none"
    has_one_answer = not task.is_per_token and not task.head.multi_label
    return options.head_pooling == start.vector_pooling and reads_one_text and has_one_answer


def start_as_probe(network: FineTunedModel, objective: Objective, runtime: Runtime) -> None:
    """Set the head to the one with the least loss on a sample of the rows, with a penalty on its weights."""
    rows = sample(objective, SAMPLE, SAMPLE_PER_LABEL)
    vectors, targets, row_weights, _ = Head(network, runtime, has_pooler=False).inputs(rows, unknown=[])
    x = torch.from_numpy(vectors)  # [rows, hidden]
    centre = x.mean(dim=0)
    length = x.square().sum(dim=1).mean().sqrt()
    x = (x - centre) / length  # The penalty then means the same for any model.

    head = network.classifier
    weight = x.new_zeros(head.weight.shape, requires_grad=True)  # [outputs, hidden]
    bias = x.new_zeros(head.bias.shape, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=ITERATIONS, line_search_fn="strong_wolfe")

    def loss_and_gradients() -> Tensor:
        optimizer.zero_grad()
        losses = objective.row_losses_from_host(x @ weight.T + bias, targets, row_weights)
        loss = losses.mean() + PENALTY * weight.square().sum() / len(x)
        loss.backward()
        return loss

    optimizer.step(loss_and_gradients)
    with torch.no_grad():
        head.weight.copy_(weight / length)
        head.bias.copy_(bias - weight @ centre / length)
