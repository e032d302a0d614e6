"""Which class of classification the options call for, or a folder was saved with."""

import itertools
import statistics
from dataclasses import replace
from typing import Any

from ..checkpoint.config import Head
from ..checkpoint.reading import Checkpoint
from ..data.arrays import as_list, as_split, column_names
from ..data.labels import Labels, is_matrix
from ..data.numbers import refuse_measurements
from ..data.rows import Split
from ..text.inputs import InputFormat
from .classification import TUNINGS, Classification, ClassifierOptions
from .multi_label import MultiLabel
from .per_pair import MultiLabelPerPair, PerPair, SingleLabelPerPair
from .single_label import SingleLabel


def check_labels(options: ClassifierOptions, labels: Any) -> None:
    if not options.multi_label:
        refuse_measurements(as_list(labels, "labels"))


def new_task(
    options: ClassifierOptions, texts: Any, labels: Any, kept: Classification | None
) -> tuple[Classification, Split]:
    train = as_split(texts, labels)
    kept_labels = kept.labels if kept else None
    if options.multi_label and is_matrix(train.labels):
        columns = column_names(labels)
        known = Labels.of_matrix(len(train.labels[0]), columns, kept_labels)
        if columns and known.columns != columns:  # The kept head has more labels, so these go by their names.
            train = Split(train.texts, [list(itertools.compress(columns, row)) for row in train.labels])
    else:
        known = Labels.discover(train.labels, bool(options.multi_label), kept_labels)

    task = _task_for(known, options.input_format())
    if kept and kept.thresholds:  # A new label gets the one that is usual among them.
        task = task.with_threshold(statistics.median(kept.thresholds))
        task = task.with_threshold(dict(zip(kept.names, kept.thresholds, strict=True)))
    is_left_open = options.threshold in (ClassifierOptions.threshold, *TUNINGS)
    if options.multi_label and not is_left_open:
        assert not isinstance(options.threshold, str)
        task = task.with_threshold(options.threshold)
    if isinstance(kept, PerPair) and isinstance(task, PerPair):
        task = replace(task, added=kept.added).with_words(dict(zip(kept.names, kept.words, strict=True)))
    return task.with_words(options.label_words), train


def saved_task(checkpoint: Checkpoint, head: Head, form: InputFormat) -> Classification:
    ours = checkpoint.minibert_section  # It is empty in a folder that `transformers` saved.
    labels = Labels(**ours.get("labels", {"classes": head.outputs, "multi_label": head.multi_label}))
    if labels.matrix:
        labels = replace(labels, columns=checkpoint.columns.get("label"))
    if not form.per_label:
        labels = labels.renamed(head.outputs)
    task = replace(_task_for(labels, form), words=ours.get("label_words", labels.names))
    added = tuple(ours.get("added_labels", ()))
    if isinstance(task, PerPair):
        task = replace(task, added=added)
    if len(task.words) != len(labels.classes) or not set(added) < set(labels.names):
        raise ValueError("its minibert settings do not fit the model")
    if labels.multi_label and "thresholds" in ours:
        task = task.with_threshold(dict(zip(labels.names, ours["thresholds"], strict=True)))
    return task


def _task_for(labels: Labels, form: InputFormat) -> Classification:
    if form.per_label:
        return MultiLabelPerPair.of(labels) if labels.multi_label else SingleLabelPerPair.of(labels)
    return MultiLabel.of(labels) if labels.multi_label else SingleLabel.of(labels)
