"""The task for a form of classification, and the task that a folder was saved with."""

from dataclasses import replace

from ..checkpoint.heads import Head
from ..checkpoint.reading import Checkpoint
from ..data.labels import Labels
from ..errors import MinibertError, first_line, in_command
from ..model.heads import POOLINGS
from ..text.inputs import InputFormat
from .classification import Classification
from .multi_label import MultiLabel
from .per_pair import MultiLabelPerPair, SingleLabelPerPair
from .regression import Regression
from .single_label import SingleLabel
from .tagging import Tagging
from .task import Task

ESTIMATORS = {"classify": "Classifier", "regress": "Regressor", "tag": "Tagger"}


def saved_head(checkpoint: Checkpoint, kind: str | None = None) -> Head:
    """The checkpoint's head, of this `kind` if one is given; or a refusal that says what the model is instead."""
    head, name = checkpoint.head, checkpoint.name
    wanted = ESTIMATORS[kind].lower() if kind else "classifier, regressor or tagger"
    if not head:
        raise MinibertError(f"{name} is not a trained {wanted}: make one with minibert train")
    if kind not in (None, head.kind):
        found = ESTIMATORS[head.kind]
        remedy = "" if in_command.get() else f": open it with {found}.load"
        raise MinibertError(f"{name} is a {found.lower()}, and not a {wanted}{remedy}")
    if head.kind == "regress" and len(head.outputs) > 1:
        raise checkpoint.stored.refusal("problem_type", f"it has {len(head.outputs)} outputs, where one is read")
    return head


def classification(labels: Labels, form: InputFormat) -> type[Classification]:
    if form.per_label:
        return MultiLabelPerPair if labels.multi_label else SingleLabelPerPair
    return MultiLabel if labels.multi_label else SingleLabel


def saved(checkpoint: Checkpoint) -> tuple[Task, InputFormat, str]:
    """A fine-tuned model's task, input and pooling."""
    head, ours = saved_head(checkpoint), checkpoint.ours  # ours is empty in a folder that transformers saved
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
    head, ours = saved_head(checkpoint), checkpoint.ours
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
