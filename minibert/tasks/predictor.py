"""A trained classifier's parts: all that is saved, and all that is needed to predict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..checkpoint.reading import Checkpoint
from ..checkpoint.writing import write_model
from ..data.labels import Labels
from ..errors import MinibertError, argument, check_choice, first_line
from ..fast.batching import run_batched
from ..fast.room import Hints
from ..fast.runtime import Runtime
from ..model.config import Config
from ..model.heads import POOLINGS, ClassifierModel
from ..text.inputs import InputFormat, Inputs, Text
from ..text.wordpiece import Tokenizer
from ..training.folder import recorded_name
from ..training.resume import Weights
from .multi_label import MultiLabel
from .per_pair import MultiLabelPerPair, SingleLabelPerPair
from .single_label import SingleLabel
from .task import Task

LOGITS_PER_BLOCK = 2**21  # with thousands of labels, this and not the texts bounds memory


def choose_task(labels: Labels, form: InputFormat, negatives: int | None = None) -> Task:
    if form.per_label:
        return (MultiLabelPerPair if labels.multi_label else SingleLabelPerPair)(labels, negatives)
    return (MultiLabel if labels.multi_label else SingleLabel)(labels)


def words_for(labels: Labels, words: Sequence[str], given: Mapping[Any, str] | None) -> list[str]:
    """`words`, one per label, with those in `given` replaced."""
    if given is not None and not isinstance(given, Mapping):
        raise MinibertError("label_words must be a dict from labels to words")
    words = list(words)
    for label, word in (given or {}).items():
        if not isinstance(word, str) or not word.strip():
            raise MinibertError(f"the words for the label {label!r} must be some text, not {word!r}")
        words[labels.index(label)] = word
    return words


@dataclass
class Predictor:
    network: ClassifierModel
    tokenizer: Tokenizer
    form: InputFormat
    label_words: list[str]
    task: Task
    columns: dict[str, list[str]] = field(default_factory=dict)  # of the table that it was trained on, by role
    training: dict[str, Any] = field(default_factory=dict)  # the run's settings and history, for the record
    name: str = ""  # of the checkpoint that it was loaded from, without any local path

    def inputs(self, texts: Sequence[Text], label_words: Mapping[Any, str] | None = None) -> Inputs:
        if label_words and not self.form.per_label:
            raise MinibertError(f"label words apply only to a model trained with {argument('aux', 'aa')} or awa")
        return Inputs(texts, self.form, self.tokenizer, words_for(self.task.labels, self.label_words, label_words))

    def outputs(self, inputs: Inputs, rows: np.ndarray, runtime: Runtime, hints: Hints | None) -> np.ndarray:
        """The network's own: [rows × questions, outputs]."""
        documents = (
            inputs.sequences(row, question) for row in rows.tolist() for question in range(self.task.questions)
        )
        outputs = run_batched(self.network, runtime, hints, documents, lambda network, *batch: network(*batch))
        if len(rows) and outputs.shape[1:] != (len(self.task.outputs),):
            raise MinibertError(
                f"the network gives {outputs[0].size} outputs, but its labels need {len(self.task.outputs)}"
            )
        return outputs.reshape(-1, len(self.task.outputs))

    def as_logits(self, outputs: np.ndarray) -> np.ndarray:  # [rows, labels]
        return self.task.label_logits(torch.from_numpy(outputs)).reshape(-1, len(self.label_words)).numpy()

    def logits(self, inputs: Inputs, rows: np.ndarray, runtime: Runtime, hints: Hints) -> Iterator[np.ndarray]:
        """[rows, labels], a block of rows at a time."""
        size = LOGITS_PER_BLOCK // len(self.label_words)
        for start in range(0, len(rows), size):
            yield self.as_logits(self.outputs(inputs, rows[start : start + size], runtime, hints))

    def put_in_order(self, classes: list[Any]) -> None:
        """Give the labels another order. No answer changes."""
        task, before = self.task, {name: row for row, name in enumerate(self.task.outputs)}
        order = [task.labels.index(label) for label in classes]
        task.labels = replace(task.labels, classes=classes)
        task.thresholds = task.thresholds and [task.thresholds[index] for index in order]
        self.label_words = [self.label_words[index] for index in order]
        for weight in self.network.classifier.parameters():
            weight.data = weight.data[[before[name] for name in task.outputs]]

    def save(self, folder: Path, weights: Weights, config: Config) -> None:
        task, run = self.task, self.training.get("run")
        check_choice("pooling", self.network.pooling, POOLINGS)
        if config.max_positions < self.form.max_length:
            raise MinibertError(
                f"the network has {config.max_positions} positions, but reads {self.form.max_length} tokens"
            )
        if run and Path(run["model"]).is_absolute():  # as format 1 recorded it
            run["model"] = recorded_name(Path(run["model"]).name, run["model"])
        ours = {
            "input": asdict(self.form),
            "pooling": self.network.pooling,
            "labels": {name: getattr(task.labels, name) for name in ("classes", "multi_label", "matrix")},
            "label_words": self.label_words,
            "thresholds": task.thresholds or [0.5] * len(self.label_words),
            "columns": self.columns,
            "training": self.training,
        }
        head = (task.outputs, task.labels.multi_label and not self.form.per_label)
        write_model(folder, weights, config, self.tokenizer, ours, head, max_length=self.form.max_length)

    @staticmethod
    def load(checkpoint: Checkpoint) -> "Predictor":
        outputs, multi_label = checkpoint.require_head()
        ours = checkpoint.ours  # empty for a folder that transformers saved
        try:
            labels = Labels(**ours.get("labels", {"classes": outputs, "multi_label": multi_label}))
            labels = replace(labels, columns=checkpoint.columns.get("label")) if labels.matrix else labels
            form = InputFormat(**ours.get("input", {"max_length": checkpoint.max_length}))
            task = choose_task(labels, form)
            if task.thresholds and "thresholds" in ours:
                task = task.with_threshold(dict(zip(labels.classes, ours["thresholds"], strict=True)))
            words, pooling = ours.get("label_words", labels.names), ours.get("pooling", "cls")
            if pooling not in POOLINGS or len(outputs) != len(task.outputs) or len(words) != len(labels.classes):
                raise ValueError("its minibert settings do not fit the model")
        except (TypeError, ValueError) as error:
            raise MinibertError(f"the config.json of {checkpoint.name} is damaged: {first_line(error)}") from error
        network, absent = checkpoint.load(lambda: ClassifierModel(checkpoint.config, len(outputs), pooling))
        if absent:
            raise MinibertError(f"{checkpoint.name} lacks the tensors of its {absent[0]}: the checkpoint is incomplete")
        training, name = ours.get("training", {}), checkpoint.public_name
        return Predictor(network, checkpoint.tokenizer, form, words, task, checkpoint.columns, training, name)
