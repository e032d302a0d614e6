"""A safe update, for rows that would make a model forget. The encoder stays as it is, and the head alone is trained.

It learns from the rows, and from vectors that are replayed from the model's `Summary`, for which it must go on
answering as it did.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from ..tasks.task import Objective, Vectors
from ..training.examples import Example
from ..training.run import Run
from ..training.trainer import Recipe
from .forgetting import PLENTY, Risk, label_occurrences
from .head import Head, sample
from .models import FittedModel
from .recipe import head_epoch_size
from .summary import Summary

MAX_VECTORS = 50_000  # of the new rows, which bounds memory
DRAWN_PER_EXAMPLE = 8  # of the rows' vectors, and as many of the replayed ones
# New texts lie further from their label's mean than those that the model was trained on, and new words further still.
TEXTS_SPREAD, WORDS_SPREAD = 1.2, 1.7


@dataclass(frozen=True)
class Replay:
    """The `Examples` of an update. An example is a random draw of the rows' vectors, and one of those replayed."""

    head: Head
    summary: Summary  # of the earlier rows
    objective: Objective
    rows: Vectors
    replayed: np.ndarray  # [draws, hidden]
    old_answers: np.ndarray  # the kept head's, for those
    new_outputs: list[int]  # those that the kept head lacks
    noise: np.ndarray  # [draws, hidden] that is added to the rows' vectors
    size: int
    used_ids: None = None

    @staticmethod
    def of(model: FittedModel, objective: Objective, risk: Risk, recipe: Recipe, run: Run) -> "Replay":
        """The `model` has the kept head, grown to the new task."""
        head, summary = _head_and_summary(model, objective, risk, run)
        task = objective.task
        kept_outputs = task.places_of(risk.kept.task)
        new_outputs = task.new_outputs(risk.kept.task)

        def old_answers(vectors: np.ndarray) -> np.ndarray:
            outputs = torch.full((len(vectors), len(task.head.outputs)), -torch.inf)  # It never gave a new label.
            outputs[:, kept_outputs] = head.outputs(vectors)[:, kept_outputs]
            return objective.as_targets(outputs).numpy()

        sampled = sample(objective, MAX_VECTORS, PLENTY)
        rows = head.inputs(sampled, risk.unknown)
        is_absent = label_occurrences(sampled.split, task) == 0
        if task.is_per_token:
            is_known = task.is_known(rows.targets, old_answers(rows.inputs), is_absent, risk.given_labels)
            rows = rows._replace(weights=rows.weights * is_known)

        means, residuals = summary.gaussians.draw(run.options.seed)
        replayed = means + (WORDS_SPREAD if task.is_per_token else TEXTS_SPREAD) * residuals
        # A few texts stand for many, once they vary as those of the old labels did. Words gain nothing by it.
        noise = np.zeros_like(residuals[:1]) if task.is_per_token else residuals
        plain = task.objective(sampled.split)  # Any class weights are in `rows` already.
        size = head_epoch_size(recipe, run.options)
        return Replay(head, summary, plain, rows, replayed, old_answers(replayed), new_outputs, noise, size)

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        return np.arange(self.size)

    def example(self, key: int, rng: np.random.Generator) -> Example:
        choices = [[len(self.rows.inputs)], [len(self.noise)], [len(self.replayed)]]
        return Example([], rng.integers(choices, size=(3, DRAWN_PER_EXAMPLE)))

    def loss(self, head: nn.Module, examples: list[Example]) -> Tensor:
        rows, noise, replayed = np.hstack([example.target for example in examples])
        inputs = torch.from_numpy(np.concatenate([self.rows.inputs[rows] + self.noise[noise], self.replayed[replayed]]))
        for_rows, for_replayed = head(inputs.to(self.head.runtime.device)).chunk(2)
        for_replayed = self.objective.as_rehearsed(for_replayed, self.new_outputs)

        losses, weights = self.objective.row_losses_from_host, self.rows.weights[rows]
        learning = losses(for_rows, self.rows.targets[rows], weights).mean()
        remembering = losses(for_replayed, self.old_answers[replayed], np.ones_like(weights)).mean()
        return self.objective.update_weight * learning + remembering


def summarised(model: FittedModel, objective: Objective, replay: Replay | None, run: Run) -> FittedModel:
    """The trained model, with a summary of its rows for a later update. That of a replay is added to."""
    task = objective.task
    if not task.has_output_per_label:
        return model
    counts = label_occurrences(objective.split, task)
    if replay:
        counts += replay.summary.label_counts
    if places := model.task.kept_labels(task):  # The labels are now in their final order.
        counts = counts[np.argsort(places)]
    head = replay.head if replay else Head(model.network, run.runtime, has_pooler=model.form.long != "windows")
    summary = head.summarise(task.objective(objective.split), counts, replay.summary if replay else None)
    return replace(model, summary=summary)


def _head_and_summary(model: FittedModel, objective: Objective, risk: Risk, run: Run) -> tuple[Head, Summary]:
    """The head to train, and the summary of its earlier inputs. That counts labels in the order of the new task's."""
    task, stored = objective.task, risk.kept.summary
    assert stored is not None
    head = Head(model.network, run.runtime, has_pooler=stored.has_pooler and model.form.long != "windows")
    summary = head.adopt(stored)
    if summary is None:
        raise risk.refusal("its encoder or its pooling has changed since its rows were summarised")
    counts = np.zeros(len(task.names), dtype=np.int64)
    if old_labels := task.kept_labels(risk.kept.task):
        counts[old_labels] = stored.label_counts
    return head, summary._replace(label_counts=counts)
