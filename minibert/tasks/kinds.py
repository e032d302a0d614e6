"""The task for a form of classification, and the task that a folder was saved with."""

from dataclasses import replace

from ..checkpoint.reading import Checkpoint
from ..data.labels import Labels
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


def saved_task(checkpoint: Checkpoint, form: InputFormat) -> Task:
    head, ours = checkpoint.require_head(), checkpoint.ours  # ours is empty in a folder that transformers saved
    if head.kind == "regress":
        return Regression(**ours.get("targets", {}))
    if head.kind == "tag":
        return Tagging(ours.get("tags", head.outputs))
    labels = Labels(**ours.get("labels", {"classes": head.outputs, "multi_label": head.multi_label}))
    labels = replace(labels, columns=checkpoint.columns.get("label")) if labels.matrix else labels
    task = classification(labels, form)(labels)
    task.words = ours.get("label_words", labels.names)
    if len(task.words) != len(labels.classes):
        raise ValueError("its minibert settings do not fit the model")
    if task.thresholds and "thresholds" in ours:
        return task.with_threshold(dict(zip(labels.classes, ours["thresholds"], strict=True)))
    return task
