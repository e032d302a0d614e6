"""A trained classifier's parts: all that is saved, and all that is needed to predict."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..checkpoint.reading import Checkpoint
from ..checkpoint.writing import write_model
from ..data.labels import Labels
from ..engine import distributed
from ..engine.inference import Predictor
from ..errors import MinibertError, first_line
from ..model.batch import Batch
from ..model.heads import POOLINGS, ClassifierModel
from ..text.inputs import InputFormat, Inputs, Text
from ..text.wordpiece import Tokenizer
from .decisions import Decider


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
class Fitted:
    model: ClassifierModel
    tokenizer: Tokenizer
    form: InputFormat
    label_words: list[str]
    decider: Decider
    training: dict[str, Any] = field(default_factory=dict)  # the run's settings and history, for the record

    @property
    def labels(self) -> Labels:
        return self.decider.labels

    def inputs(self, texts: Sequence[Text], label_words: Mapping[Any, str] | None = None) -> Inputs:
        if label_words and not self.form.per_label:
            raise MinibertError("label words apply only to a model trained with --aux aa or awa")
        return Inputs(texts, self.form, self.tokenizer, words_for(self.labels, self.label_words, label_words))

    def logits(self, predictor: Predictor, inputs: Inputs, rows: np.ndarray | None = None) -> np.ndarray:
        """[rows, labels]. Under torchrun each process takes its share of the rows, and all get the whole result."""
        rows = np.arange(len(inputs)) if rows is None else rows
        width = len(self.labels.classes)
        rank, processes = distributed.join(predictor.runtime)
        choices = range(width if self.form.per_label else 1)
        mine = np.array_split(rows, processes)[rank].tolist()
        logits = predictor.run((inputs.sequences(row, label) for row in mine for label in choices), self.forward)
        return np.concatenate(distributed.gather(logits.reshape(-1, width), processes))

    def forward(self, model: ClassifierModel, batch: Batch, windows: Tensor | None) -> Tensor:
        """[documents, labels]; under AA and AWA [pairs, 1], the logit for yes less that for no."""
        logits = model(batch, windows)
        return logits.diff(dim=1) if self.form.per_label else logits

    def save(self, folder: Path) -> None:
        ours = {
            "input": asdict(self.form),
            "pooling": self.model.pooling,
            "labels": asdict(self.labels),
            "label_words": self.label_words,
            "thresholds": self.decider.thresholds,
            "training": self.training,
        }
        head = (["no", "yes"], False) if self.form.per_label else (self.labels.names, self.labels.multi_label)
        write_model(
            folder,
            self.model.state_dict(),
            self.model.config,
            self.tokenizer,
            ours,
            head,
            max_length=self.form.max_length,
        )

    @staticmethod
    def load(checkpoint: Checkpoint) -> "Fitted":
        outputs, multi_label = checkpoint.require_head()
        ours = checkpoint.ours  # empty for a folder that transformers saved
        try:
            labels = Labels(**ours.get("labels", {"classes": outputs, "multi_label": multi_label}))
            form = InputFormat(**ours.get("input", {"max_length": checkpoint.max_length}))
            decider = Decider(labels, form.per_label, ours.get("thresholds", [0.5] * len(labels.classes)))
            words, pooling = ours.get("label_words", labels.names), ours.get("pooling", "cls")
            if pooling not in POOLINGS or len(outputs) != (2 if form.per_label else len(labels.classes)):
                raise ValueError("its minibert settings do not fit the model")
        except (TypeError, ValueError) as error:
            raise MinibertError(f"the config.json of {checkpoint.name} is damaged: {first_line(error)}") from error
        model, absent = checkpoint.load(lambda: ClassifierModel(checkpoint.config, len(outputs), pooling))
        if absent:
            raise MinibertError(f"{checkpoint.name} lacks the tensors of its {absent[0]}: the checkpoint is incomplete")
        return Fitted(model, checkpoint.tokenizer, form, words, decider, ours.get("training", {}))
