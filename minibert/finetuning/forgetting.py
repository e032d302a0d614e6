"""Whether rows would make a trained model forget what it knows (catastrophic forgetting), by lacking some labels."""

from typing import Any, NamedTuple

import numpy as np

from ..checkpoint import migrations
from ..errors import MinibertError, argument, some
from ..tasks.task import Task
from ..tasks.tokenized import TokenizedSplit
from ..training.resuming import EarlierRun
from .models import TrainedHead
from .splits import Splits

FEW, PLENTY = 10, 100  # rows of a label
MAX_THIN_SHARE = 0.05  # of the earlier rows, that may belong to thinly covered labels
SAMPLE, MIN_SAMPLE = 30, 25  # rows of each label that stand in for a summary; and the least, once dev has its share


class Risk(NamedTuple):
    """What training the whole model would harm."""

    kept: TrainedHead
    neglected: list[str]  # the labels, or the ends of a range of numbers, of which the rows have few or none
    has_sample: bool  # whether they have enough of each to stand in for a summary
    unknown: list[int]  # the labels of which they say neither yes nor no
    given_labels: Any  # the rows', as the user gave them

    def refusal(self, cause: str) -> MinibertError:
        rows = "the earlier rows"
        if self.kept.task.kept_labels(self.kept.task):
            rows += f", or {SAMPLE} of them for each label"
        return MinibertError(
            f"the rows have few or none of {some(self.neglected)}, which the model would forget, since {cause}: "
            f"add {rows}; or drop its head with {argument('warm_start', False)}"
        )


def risk_of_forgetting(
    task: Task, splits: Splits, given_labels: Any, kept: TrainedHead | None, earlier: EarlierRun
) -> Risk | None:
    """None if the whole model can be trained. Rows are refused if nothing could guard it against them."""
    if kept is None or migrations.has_older_rules(earlier.required_settings):
        return None
    labels = np.array(task.kept_labels(kept.task), dtype=int)
    if len(labels):
        is_neglected, has_sample = _coverage(task, splits.train, kept, labels)
        neglected = [task.names[label] for label in labels[is_neglected]]
    else:
        neglected, has_sample = task.neglected_range(kept.task, splits.train.truth()), False
    if not neglected:
        return None

    counts = sum(label_occurrences(split, task) for split in (splits.train, splits.dev) if split)
    risk = Risk(kept, neglected, has_sample, task.unknown_labels(np.equal(counts, 0), given_labels), given_labels)
    if not (kept.summary or has_sample):
        raise risk.refusal("it was saved without a summary of its rows")
    return risk


def describe_risk(risk: Risk | None, kept: TrainedHead | None, task: Task, dev: TokenizedSplit | None) -> list[str]:
    """Lines that say if only the head is trained, and which of the kept labels the dev score does not cover."""
    lines = []
    if risk:
        lines.append(
            f"update:  the rows have few or none of {some(risk.neglected)}, so only the head is trained, and it "
            "rehearses its earlier answers; with plenty of those too, the whole model would be"
        )
    if kept and dev:
        counts = label_occurrences(dev, task)
        if unscored := [task.names[label] for label in task.kept_labels(kept.task) if not counts[label]]:
            lines.append(f"dev:     it has no rows of {some(unscored)}, so its score says nothing of them")
    return lines


def label_occurrences(split: TokenizedSplit, task: Task) -> np.ndarray:  # [labels]
    """How many texts, or words, have each of the task's labels."""
    counts = np.zeros(len(task.names), dtype=np.int64)
    if task.kept_labels(task):  # Otherwise its targets are no labels.
        found = [label for target in split.truth().rows for label in target if 0 <= label < len(counts)]
        np.add.at(counts, found, 1)
    return counts


def _coverage(task: Task, train: TokenizedSplit, kept: TrainedHead, labels: np.ndarray) -> tuple[np.ndarray, bool]:
    """Which of the kept `labels` the rows neglect; and whether they could stand in for a summary."""
    all_counts = label_occurrences(train, task)
    counts = all_counts[labels]
    # To learn a new label the encoder must move far, and it takes more rows to hold the old ones in place.
    has_new_labels = len(task.names) > len(labels)
    old_tokens = train.inputs.lengths()[train.indices].sum() * counts.sum() / max(1, all_counts.sum())
    if kept.summary:
        earlier = kept.summary.label_counts
        enough = np.minimum(PLENTY if has_new_labels else FEW, earlier / 2)
    elif 0 < 0.8 * kept.epoch_tokens < old_tokens:  # These seem to be the earlier rows, so a rare label was rare then.
        earlier, enough = counts + 1, 0
    else:  # Nothing says how common each label was.
        earlier, enough = np.ones(len(labels)), PLENTY if has_new_labels else 0

    shares = earlier / earlier.sum()
    has_shrunk = counts < shares * all_counts.sum() / 3
    is_thin = (counts < enough) | (has_shrunk & (counts < PLENTY))
    is_absent = (counts == 0) & (earlier > 0)
    has_sample = not is_absent.any() and shares[is_thin & (counts < MIN_SAMPLE)].sum() <= MAX_THIN_SHARE
    if shares[is_thin].sum() > MAX_THIN_SHARE:
        return is_absent | is_thin, has_sample
    return is_absent, has_sample
