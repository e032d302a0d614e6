"""A safe update. Rows that lack some of a model's labels would make it forget them (catastrophic forgetting).

So with such rows the encoder stays as it is, and the head alone is trained: on the rows, and on vectors that are
replayed from the model's `Summary`, for which it must go on answering as it did.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..checkpoint import migrations
from ..errors import MinibertError, argument, some, tell
from ..model.heads import FineTunedModel
from ..tasks.task import Objective, Task
from ..tasks.tokenized import TokenizedSplit
from ..training.examples import Example
from ..training.resuming import EarlierRun
from ..training.run import Run
from ..training.trainer import Recipe
from .models import TrainedHead
from .recipe import head_epoch_size
from .splits import Splits
from .summary import head_inputs, head_weights, sample

# A label is thinly covered if it has under FEW rows; or under PLENTY, and less than a third of its earlier share.
FEW, PLENTY = 10, 100
MAX_THIN_SHARE = 0.05  # of the earlier rows, that may belong to thinly covered labels
MAX_VECTORS = 50_000  # of the new rows, which bounds memory
DRAWN_PER_EXAMPLE = 16  # of the rows' vectors, and as many of the replayed ones
# What the new rows count in the loss, where the replayed vectors count 1. Words count less, since sentences that are
# picked for a new tag have far more of it than others do.
TEXTS_WEIGHT, WORDS_WEIGHT = 0.5, 0.1
# New texts lie further from their label's mean than those that the model was trained on, and new words further still.
TEXTS_SPREAD, WORDS_SPREAD = 1.4, 2.0


def label_occurrences(split: TokenizedSplit, task: Task) -> np.ndarray:  # [labels]
    """How many texts, or words, have each of the task's labels."""
    found = np.array([label for target in split.truth().rows for label in target if label >= 0], dtype=np.int64)
    return np.bincount(found, minlength=len(task.names))[: len(task.names)]


def labels_at_risk(
    task: Task, train: TokenizedSplit, kept: TrainedHead | None, earlier: EarlierRun, model: str
) -> list[str]:
    """The kept labels that training the whole model would harm. If replay cannot guard them, the rows are refused."""
    if kept is None or migrations.has_older_rules(earlier.required_settings):
        return []
    at_risk = _uncovered_labels(task, train, kept)
    if at_risk and not task.has_output_per_label:
        raise _refusal(at_risk, "under AA and AWA only the whole model can learn")
    if at_risk and kept.summary is None:
        raise _refusal(at_risk, f"{model} was saved without a summary of its rows")
    return at_risk


def tell_update(
    at_risk: list[str], dev: TokenizedSplit | None, task: Task, kept: TrainedHead | None, quiet: bool
) -> None:
    """Say if only the head is trained, and which of the kept labels the dev score does not cover."""
    if at_risk:
        tell(
            f"update:  the rows have few or none of {some(at_risk)}, so only the head is trained, and it rehearses "
            "its earlier answers; with rows of every label, the whole model would be",
            quiet,
        )
    labels = task.kept_labels(kept.task) if kept else []
    if not (dev and labels):
        return
    counts = label_occurrences(dev, task)
    if unscored := [task.names[label] for label in labels if not counts[label]]:
        tell(f"dev:     it has no rows of {some(unscored)}, so its score says nothing of them", quiet)


def unknown_labels(task: Task, splits: Splits, labels: Any) -> list[int]:
    """The labels of which the rows say neither yes nor no. `labels` are the rows', as the user gave them."""
    counts = sum(label_occurrences(split, task) for split in (splits.train, splits.dev) if split)
    return task.unknown_labels(np.equal(counts, 0), labels)


def _uncovered_labels(task: Task, train: TokenizedSplit, kept: TrainedHead) -> list[str]:
    labels = task.kept_labels(kept.task)
    if not labels:
        return []
    all_counts = label_occurrences(train, task)
    counts = all_counts[labels]
    earlier = kept.summary.counts if kept.summary else np.ones(len(labels))
    earlier_shares = earlier / earlier.sum()
    has_shrunk = counts < earlier_shares * all_counts.sum() / 3
    if kept.summary:
        # To learn a new label the encoder must move far, and it takes more rows to hold the old ones in place.
        enough = PLENTY if len(task.names) > len(labels) else FEW
        is_thin = (counts < np.minimum(enough, earlier / 2)) | (has_shrunk & (counts < PLENTY))
    else:  # The earlier shares are a guess, so only a plain case counts.
        is_thin = has_shrunk & (counts < FEW)
    is_uncovered = counts == 0
    if earlier_shares[is_thin].sum() > MAX_THIN_SHARE:
        is_uncovered |= is_thin
    return [task.names[label] for label in np.array(labels)[is_uncovered]]


def _refusal(uncovered: list[str], cause: str) -> MinibertError:
    return MinibertError(
        f"the rows have few or none of {some(uncovered)}, which the model would forget, since {cause}: add the earlier "
        f"rows, or a sample with all their labels; or drop the earlier labels with {argument('warm_start', False)}"
    )


class HeadAlone(nn.Module):
    """What the trainer is given in place of the network. It shares the network's head."""

    def __init__(self, network: FineTunedModel) -> None:
        super().__init__()
        self.classifier = network.classifier

    def forward(self, vectors: Tensor) -> Tensor:
        return self.classifier(vectors)


class Vectors(NamedTuple):
    """Inputs of the head, with what the loss needs."""

    inputs: np.ndarray  # [vectors, hidden]
    targets: np.ndarray
    weights: np.ndarray

    def pick(self, draws: np.ndarray) -> "Vectors":
        """One vector for each random number from 0 to 1."""
        places = (draws * len(self.inputs)).astype(int)
        return Vectors(self.inputs[places], self.targets[places], self.weights[places])


@dataclass(frozen=True)
class Replay:
    """The `Examples` of an update. An example is a random draw of the rows' vectors, and one of those replayed."""

    objective: Objective
    rows: Vectors
    replayed: Vectors
    size: int
    used_ids: None = None

    @staticmethod
    def of(
        network: FineTunedModel,
        objective: Objective,
        kept: TrainedHead,
        at_risk: list[str],
        labels: Any,
        recipe: Recipe,
        run: Run,
    ) -> "Replay":
        """`network` has the kept head, grown to the new task. `labels` are the rows', as the user gave them."""
        if not (kept.summary and kept.summary.describes(network, run.runtime)):
            raise _refusal(at_risk, "its encoder or its pooling has changed since its rows were summarised")
        task, old = objective.task, objective.task.places_of(kept.task)
        weight, bias = head_weights(network)

        def old_answers(vectors: np.ndarray) -> np.ndarray:  # [vectors, outputs], with 0 for a new label
            answers = np.zeros((len(vectors), len(bias)), np.float32)
            answers[:, old] = task.answer(torch.from_numpy(vectors @ weight[old].T + bias[old])).numpy()
            return answers

        split = sample(task, objective.split, MAX_VECTORS, PLENTY)
        inputs = head_inputs(network, task, split, run.runtime)
        targets, weights = objective.targets_of(split)
        is_absent = label_occurrences(split, task) == 0
        weights = weights * task.is_known(targets, old_answers(inputs), is_absent, labels)

        drawn = kept.summary.draw(run.options.seed, WORDS_SPREAD if task.is_per_token else TEXTS_SPREAD)
        replayed = Vectors(drawn, old_answers(drawn), np.ones((len(drawn), *weights.shape[1:])))
        return Replay(
            task.objective(split), Vectors(inputs, targets, weights), replayed, head_epoch_size(recipe, run.options)
        )

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        return np.arange(self.size)

    def example(self, key: int, rng: np.random.Generator) -> Example:
        return Example([], rng.random((2, DRAWN_PER_EXAMPLE)))

    def loss(self, model: nn.Module, examples: list[Example]) -> Tensor:
        for_rows, for_replayed = np.hstack([example.target for example in examples])
        rows, replayed = self.rows.pick(for_rows), self.replayed.pick(for_replayed)
        inputs = torch.from_numpy(np.concatenate([rows.inputs, replayed.inputs]))
        outputs = model(inputs.to(next(model.parameters()).device))
        losses = self.objective.row_losses_from_host
        of_rows = losses(outputs[: len(for_rows)], rows.targets, rows.weights)
        of_replayed = losses(outputs[len(for_rows) :], replayed.targets, replayed.weights)
        weight = WORDS_WEIGHT if self.objective.task.is_per_token else TEXTS_WEIGHT
        return weight * of_rows.mean() + of_replayed.mean()
