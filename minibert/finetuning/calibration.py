"""Temperature scaling (Guo et al., 2017): one number divides all logits, so that 0.9 is right nine times in ten."""

import numpy as np

from ..data.labels import to_matrix
from ..errors import warn
from ..tasks.classification import Classification
from ..tasks.metrics import Truth

LIMIT = 4.0  # on the temperature's logarithm, either way


def temperature(task: Classification, logits: np.ndarray, truth: Truth) -> float:
    is_true = to_matrix(truth.rows, len(truth.names))[:, : logits.shape[1]]  # [rows, labels]
    # As in Platt's method, a label is not taken as certain, or a few easy rows would make the model sure of everything.
    yes, no = is_true.sum(), is_true.size - is_true.sum()
    if task.labels.multi_label:
        targets = np.where(is_true, (yes + 1) / (yes + 2), 1 / (no + 2))
    else:
        targets = np.where(is_true, (yes + 1) / (yes + 2), 1 / (yes + 2) / (is_true.shape[1] - 1))
        targets *= is_true.any(axis=1, keepdims=True)  # a row whose label the model lacks says nothing

    def loss(log_temperature: float) -> float:
        scaled = logits / np.exp(log_temperature)
        total = targets * np.log(task.scores(scaled).clip(min=1e-300))
        if task.labels.multi_label:
            total += (1 - targets) * np.log(task.scores(-scaled).clip(min=1e-300))
        return -float(truth.weights @ total.sum(axis=1))

    low, high = -LIMIT, LIMIT
    while high - low > 1e-3:  # the loss has one valley, so the worse third can go
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        low, high = (low, right) if loss(left) < loss(right) else (left, high)
    if high == LIMIT:
        warn("the scores say next to nothing about which dev rows are right, so calibrating makes them all but equal")
    return float(np.exp((low + high) / 2))
