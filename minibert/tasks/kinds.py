"""The task for a form of classification, and the task that a folder was saved with."""

from dataclasses import replace

from ..checkpoint.reading import Checkpoint
from ..data.labels import Labels
from ..errors import MinibertError, first_line
from ..model.heads import POOLINGS
from ..text.inputs import InputFormat
from .classification import Classification
from .multi_label import MultiLabel
from .per_pair import MultiLabelPerPair, SingleLabelPerPair
from .regression import Regression
from .single_label import SingleLabel
from .tagging import Tagging
from .task import Task


def classification(labels: Labels, form: InputFormat) -> type[Classification]:
    if form.per_label:
        return MultiLabelPerPair if labels.multi_label else SingleLabelPerPair
    return MultiLabel if labels.multi_label else SingleLabel


def saved(checkpoint: Checkpoint) -> tuple[Task, InputFormat, str]:
    """A fine-tuned model's task, input and pooling."""
    head, ours = checkpoint.require_head(), checkpoint.ours  # ours is empty in a folder that transformers saved
    try:
        # Such a folder does not say whether its model was trained on pairs.
        form = InputFormat(**ours.get("input", {"max_length": checkpoint.max_length, "pairs": None}))
        task, pooling = _task(checkpoint, form), ours.get("pooling", "cls")
        if pooling not in POOLINGS or len(head.outputs) != len(task.head.outputs):
            raise ValueError("its minibert settings do not fit the model")
    except (TypeError, ValueError) as error:
        raise MinibertError(f"the config.json of {checkpoint.name} is damaged: {first_line(error)}") from error
    return task, form, pooling


def _task(checkpoint: Checkpoint, form: InputFormat) -> Task:
    head, ours = checkpoint.require_head(), checkpoint.ours
    if head.kind == "regress":
        return Regression(**ours.get("targets", {}))
    if head.kind == "tag":
        tags = ours.get("tags", ())  # in the type that they were given; but they may have been renamed since
        return Tagging(tags if list(map(str, tags)) == head.outputs else head.outputs)
    labels = Labels(**ours.get("labels", {"classes": head.outputs, "multi_label": head.multi_label}))
    labels = replace(labels, columns=checkpoint.columns.get("label")) if labels.matrix else labels
    task = classification(labels, form)(labels)
    task.words = ours.get("label_words", labels.names)
    if len(task.words) != len(labels.classes):
        raise ValueError("its minibert settings do not fit the model")
    if task.thresholds and "thresholds" in ours:
        return task.with_threshold(dict(zip(labels.names, ours["thresholds"], strict=True)))
    return task
