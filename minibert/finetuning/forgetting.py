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
HALVED, SHRUNK = 1 / 2, 1 / 3  # A label is thin with this much of its earlier rows, or of its earlier share.
NEARLY_ALL = 0.8  # of the earlier tokens
MAX_THIN_SHARE = 0.05  # of the earlier rows, that may belong to thinly covered labels


class Risk(NamedTuple):
    """What training the whole model would harm."""

    kept: TrainedHead
    neglected: list[str]  # the labels, or the ends of a range of numbers, of which the rows have few or none
    unknown: list[int]  # the labels of which they say neither yes nor no
    given_labels: Any  # the rows', as the user gave them

    def refusal(self, cause: str) -> MinibertError:
        # A small sample of the earlier rows is not advised: 30 for each label still cost nine points on TREC.
        return MinibertError(
            f"the rows have few or none of {some(self.neglected)}, which the model would forget, since {cause}: "
            f"add all the earlier rows; or drop its head with {argument('warm_start', False)}"
        )


def risk_of_forgetting(
    task: Task, splits: Splits, given_labels: Any, kept: TrainedHead | None, earlier: EarlierRun
) -> Risk | None:
    """None if the whole model can be trained. Rows are refused if nothing could guard it against them."""
    if kept is None or migrations.has_older_rules(earlier.required_settings):
        return None
    labels = np.array(task.kept_labels(kept.task), dtype=int)
    if len(labels):
        is_neglected = _is_neglected(task, splits.train, kept, labels)
        neglected = [task.names[label] for label in labels[is_neglected]]
    else:
        neglected = task.neglected_range(kept.task, splits.train.truth())
    if not neglected:
        return None

    counts = sum(label_occurrences(split, task) for split in (splits.train, splits.dev) if split)
    risk = Risk(kept, neglected, task.unknown_labels(np.equal(counts, 0), given_labels), given_labels)
    if kept.summary is None:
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
    if kept and dev and (unscored := unscored_labels(kept, task, dev)):
        lines.append(f"dev:     it has no rows of {some(unscored)}, so its score says nothing of them")
    return lines


def unscored_labels(kept: TrainedHead, task: Task, dev: TokenizedSplit) -> list[str]:
    counts = label_occurrences(dev, task)
    return [task.names[label] for label in task.kept_labels(kept.task) if not counts[label]]


def label_occurrences(split: TokenizedSplit, task: Task) -> np.ndarray:  # [labels]
    """How many texts, or words, have each of the task's labels."""
    counts = np.zeros(len(task.names), dtype=np.int64)
    if task.kept_labels(task):  # Otherwise its targets are no labels.
        found = [label for target in split.truth().rows for label in target if 0 <= label < len(counts)]
        np.add.at(counts, found, 1)
    return counts


def _is_neglected(task: Task, train: TokenizedSplit, kept: TrainedHead, labels: np.ndarray) -> np.ndarray:  # [labels]
    """Which of the kept `labels` have too few rows."""
    all_counts = label_occurrences(train, task)
    counts = all_counts[labels]
    earlier = kept.summary.label_counts if kept.summary else np.ones(len(labels))
    is_absent = (counts == 0) & (earlier > 0)
    shares = earlier / earlier.sum()
    has_shrunk = counts < SHRUNK * shares * all_counts.sum()
    # To learn a new label the encoder must move far, and it takes more rows to hold the old ones in place.
    enough = PLENTY if len(task.names) > len(labels) else FEW
    old_share = counts.sum() / max(1, all_counts.sum())

    if kept.summary:
        is_thin = (counts < np.minimum(enough, earlier * HALVED)) | (has_shrunk & (counts < PLENTY))
    elif 0 < NEARLY_ALL * kept.epoch_tokens < _epoch_tokens(task, train) * old_share:
        return is_absent  # These seem to be the earlier rows, so a label that is rare now was rare then.
    else:  # The earlier shares are a guess, so without a new label only a plain case counts.
        is_thin = (counts < enough) & (has_shrunk | (enough == PLENTY))
    return is_absent | is_thin if shares[is_thin].sum() > MAX_THIN_SHARE else is_absent


def _epoch_tokens(task: Task, train: TokenizedSplit) -> int:
    examples, rng = task.objective(train), np.random.default_rng(0)
    return sum(examples.example(key, rng).length for key in examples.epoch(rng).tolist())
