"""Temperature scaling (Guo et al., 2017): one number divides all logits, so that 0.9 is right nine times in ten."""

import numpy as np

from ..data.labels import to_matrix
from ..errors import argument, some, tell, warn
from ..tasks.classification import Classification
from ..tasks.tokenized import Truth
from .forgetting import Risk, unscored_labels
from .models import FittedModel
from .validation import Validated, Validation

LIMIT = 4.0  # on the temperature's logarithm, either way


def can_calibrate(model: FittedModel, validation: Validation, risk: Risk | None) -> bool:
    """In an update of the head alone, dev rows of a few labels must not rescale the scores of all the others."""
    if risk is None:
        return True
    unscored = unscored_labels(risk.kept, model.task, validation.dev)
    if unscored:
        remedy = f"give rows of every label as {argument('dev')}"
        warn(f"the model is not calibrated again, since dev has no rows of {some(unscored)}: {remedy}")
    return not unscored


def calibrate(model: FittedModel[Classification], validation: Validation) -> Validated:
    """Scale the head itself, so that every reader of the model gets the same. Returns its new scores on dev."""
    outputs = validation.outputs(model)
    temperature = best_temperature(model.task, model.task.as_logits(outputs), validation.dev.truth())
    for weight in model.network.classifier.parameters():
        weight.detach().div_(temperature)
    message = f"calibrated on {len(validation.dev.indices):,} dev rows: the logits are divided by {temperature:.3f}"
    tell(message, validation.run.options.quiet)
    return validation.from_outputs(outputs / temperature)


def best_temperature(task: Classification, logits: np.ndarray, truth: Truth) -> float:
    is_true = to_matrix(truth.rows, len(truth.names))[:, : logits.shape[1]]  # [rows, labels]

    def loss(log_temperature: float) -> float:
        return float(truth.weights @ task.calibration_loss(logits / np.exp(log_temperature), is_true))

    # This is a ternary search. The loss has one valley, so the worse third of the range can always go.
    low, high = -LIMIT, LIMIT
    while high - low > 1e-3:
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        if loss(left) < loss(right):
            high = right
        else:
            low = left
    if high == LIMIT:
        warn("the scores say next to nothing about which dev rows are right, so calibrating makes them all but equal")
    return float(np.exp((low + high) / 2))
