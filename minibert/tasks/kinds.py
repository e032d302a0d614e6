"""The one table that names the kinds of task. A new kind is a file like `regression.py`, and a line in `KINDS`."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ..checkpoint.config import Head
from ..checkpoint.reading import Checkpoint
from ..data.rows import Split
from ..errors import in_command
from . import answering, classifier_kind, regression, tagging
from .classification import ClassifierOptions
from .intervals import Interval, from_counts, from_errors
from .options import FitOptions
from .task import Objective, Task, UnsuitableHead
from .tokenized import TokenizedSplit


def training_objective(task: Task, train: TokenizedSplit, options: FitOptions) -> Objective:
    return task.objective(train).for_training(options)


class Kind(NamedTuple):
    estimator: str  # the name of its class, for messages
    options: type[FitOptions]
    # From (options, texts, labels, the task of a kept head or None): the task for these rows, and the rows as lists.
    new_task: Callable[..., tuple[Task, Split]]
    # From (checkpoint, its head, its input format): the task that a folder was saved with.
    saved_task: Callable[..., Task]
    # With (options, labels): refuses labels that are plainly meant for another kind. Only a new head is checked.
    check_labels: Callable[[Any, Any], None] | None = None
    objective: Callable[..., Objective] = training_objective
    # From (task, logits, truth, the scores that they give): the 95% interval of each score that has one.
    intervals: Callable[..., dict[str, Interval]] = from_counts

    @property
    def noun(self) -> str:
        """Such as "question answerer"."""
        return " ".join(re.findall("[A-Z][^A-Z]*", self.estimator)).lower()


KINDS = {
    "classify": Kind(
        "Classifier",
        ClassifierOptions,
        classifier_kind.new_task,
        classifier_kind.saved_task,
        classifier_kind.check_labels,
    ),
    "regress": Kind(
        "Regressor", regression.RegressorOptions, regression.new_task, regression.saved_task, intervals=from_errors
    ),
    "tag": Kind("Tagger", tagging.TaggerOptions, tagging.new_task, tagging.saved_task),
    "answer": Kind("QuestionAnswerer", answering.AnswererOptions, answering.new_task, answering.saved_task),
}


def saved_head(checkpoint: Checkpoint, wanted: Kind | None = None) -> Head:
    """The checkpoint's head, of the `wanted` kind if one is given; or a refusal that says what the model is instead."""
    head, name = checkpoint.head, checkpoint.name
    if head is None:
        *others, last = [kind.noun for kind in ([wanted] if wanted else KINDS.values())]
        kinds = f"{', '.join(others)} or {last}" if others else last
        raise UnsuitableHead(f"{name} is not a trained {kinds}: make one with minibert train")
    if head.kind not in KINDS:
        raise UnsuitableHead(f"{name} was trained for the task {head.kind!r}, which this minibert lacks: upgrade")
    found = KINDS[head.kind]
    if wanted and found.estimator != wanted.estimator:
        remedy = "" if in_command.get() else f": open it with {found.estimator}.load"
        raise UnsuitableHead(f"{name} is a {found.noun}, and not a {wanted.noun}{remedy}")
    return head
