"""Validation: scoring a model on the dev rows, and choosing its thresholds there."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..tasks.kinds import KINDS
from ..tasks.options import FitOptions
from ..tasks.task import Objective, Scores, Task
from ..tasks.tokenized import TokenizedSplit
from ..training.resuming import EarlierRun
from ..training.run import Run
from ..training.trainer import DevScore, EarlyStopping
from .models import FittedModel
from .recipe import keeps_last_epoch
from .splits import Splits


class Validated(NamedTuple):
    task: Task  # with whatever was tuned on dev
    scores: Scores
    dev_score: DevScore  # by which epochs are compared


@dataclass(frozen=True)
class Validation:
    dev: TokenizedSplit
    objective: Objective
    early_stopping: EarlyStopping
    run: Run
    unknown: list[int]  # These labels are not scored, since the rows do not say whether they have them.

    @staticmethod
    def of(
        splits: Splits, objective: Objective, options: FitOptions, earlier: EarlierRun, unknown: list[int], run: Run
    ) -> "Validation | None":
        """None if there are no dev rows. The last epoch is then the one that is kept."""
        if splits.dev is None:
            return None
        metric = options.metric or objective.metric
        keeps_last = keeps_last_epoch(options, splits, objective.task, earlier)
        early_stopping = EarlyStopping(metric, options.patience, metric in objective.task.error_metrics, keeps_last)
        return Validation(splits.dev, objective, early_stopping, run, unknown)

    def validate(self, model: FittedModel) -> Validated:
        return self.from_outputs(self.outputs(model))

    def outputs(self, model: FittedModel) -> np.ndarray:
        """The network's outputs for the dev rows. Each process computes a share of them."""
        processes = self.run.processes
        own_rows = np.array_split(self.dev.indices, processes.count)[processes.rank]
        own_outputs = model.outputs(self.dev.inputs, own_rows, self.run.runtime, hints=None)
        return np.concatenate(processes.gather(own_outputs))

    def from_outputs(self, outputs: np.ndarray) -> Validated:
        objective = self.objective
        if not np.isfinite(outputs).all():
            return Validated(objective.task, {}, DevScore(math.nan, math.nan))
        logits = objective.task.as_logits(outputs).copy()
        logits[:, self.unknown] = -np.inf
        truth = objective.dev_truth(self.dev)
        task = objective.tuned_task(logits, truth)
        scores = task.evaluate([logits], truth)
        metric = self.early_stopping.metric
        is_shown = not (self.early_stopping.keeps_last or self.run.options.quiet)
        interval = KINDS[task.kind].intervals(task, logits, truth, scores).get(metric) if is_shown else None
        dev_score = DevScore(scores[metric], objective.dev_loss(self.dev, outputs), interval)
        return Validated(task, scores, dev_score)
