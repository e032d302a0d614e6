"""A network with all that goes with it: what a fit gives, what an estimator holds, and what a folder stores."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple

import numpy as np

from ..checkpoint.card import Card
from ..checkpoint.config import Head
from ..checkpoint.describing import REMEDY, check_expressible, config_of
from ..checkpoint.families import with_pooling
from ..checkpoint.reading import Checkpoint
from ..checkpoint.writing import Contents, without_parts
from ..errors import MinibertError, check_choice, first_line
from ..fast.acceleration import Hints
from ..fast.known import addition
from ..inference import groups
from ..model.config import Config
from ..model.heads import POOLINGS, FineTunedModel, Model, PretrainingModel
from ..runtime import Runtime
from ..tasks.intervals import MIN_CASES, independent_cases
from ..tasks.kinds import Kind, saved_head
from ..tasks.task import AnyTask, Task, UnsuitableHead
from ..text.inputs import InputFormat, Inputs
from ..text.tokenizer import Tokenizer
from .summary import Summary

LOGITS_PER_BLOCK = 2**21  # With thousands of labels it is this, and not the number of texts, that bounds memory.
Columns = dict[str, list[str]]  # those of the table that a model was trained on, by role


class TrainedHead(NamedTuple):
    """What a fine-tuned model's head was trained for, and how it reads."""

    task: Task
    form: InputFormat
    pooling: str
    columns: Columns
    summary: Summary | None
    record: dict[str, Any]  # of its training

    @property
    def epoch_tokens(self) -> int:
        """How much it was trained on, or 0 if that is not known."""
        return max((epoch.get("tokens", 0) for epoch in self.record.get("history", [])), default=0)

    @staticmethod
    def read(checkpoint: Checkpoint, kind: Kind) -> "TrainedHead":
        head = saved_head(checkpoint, kind)
        # A folder that `transformers` saved has no settings of ours, and does not say whether it reads pairs.
        form_settings = checkpoint.minibert_section.get("input", {"max_length": checkpoint.max_length, "pairs": None})
        pooling = checkpoint.minibert_section.get("pooling", checkpoint.config.pooling)
        try:
            form = InputFormat(**form_settings)
            task = kind.saved_task(checkpoint, head, form)
            if pooling not in POOLINGS or len(head.outputs) != len(task.head.outputs):
                raise ValueError("its minibert settings do not fit the model")
        except UnsuitableHead:
            raise
        except (TypeError, ValueError) as error:
            raise MinibertError(f"the config.json of {checkpoint.name} is damaged: {first_line(error)}") from error
        summary = Summary.read(checkpoint.summary(), len(task.names))
        return TrainedHead(task, form, pooling, checkpoint.columns, summary, checkpoint.record)


@dataclass(frozen=True)
class FittedModel(Generic[AnyTask]):
    """A fine-tuned network, with all that is needed to predict with it."""

    network: FineTunedModel
    tokenizer: Tokenizer
    form: InputFormat
    task: AnyTask
    columns: Columns
    record: dict[str, Any] = field(default_factory=dict)  # of its training: the base, settings, history and scores
    name: str = ""  # of the checkpoint that it was loaded from, without any local path
    folder: Path | None = None  # that it was loaded from
    summary: Summary | None = None  # of its training rows, for a later update

    @staticmethod
    def load(checkpoint: Checkpoint, kind: Kind) -> "FittedModel":
        task, form, pooling, columns, summary, record = TrainedHead.read(checkpoint, kind)
        network, absent = checkpoint.load(lambda: task.build(checkpoint.config, pooling))
        if absent:
            raise MinibertError(f"{checkpoint.name} lacks the tensors of its {absent[0]}: the checkpoint is incomplete")
        task.after_loading(network.classifier)
        name, folder = checkpoint.public_name, checkpoint.source.folder
        return FittedModel(network, checkpoint.tokenizer, form, task, columns, record, name, folder, summary)

    @property
    def pooling(self) -> str:
        return getattr(self.network, "pooling", "cls")  # A network with outputs for each token pools nothing.

    @property
    def max_length(self) -> int:
        """The length for a run that goes on from it. One of our own runs chose a length for itself alone."""
        is_from_transformers = self.form.pairs is None
        return self.form.max_length if is_from_transformers else config_of(self.network).max_positions

    def inputs(self, texts: Sequence[Any]) -> Inputs:
        return self.task.tokenize(texts, self.form, self.tokenizer)

    def outputs(self, inputs: Inputs, rows: np.ndarray, runtime: Runtime, hints: Hints | None) -> np.ndarray:
        """What the network's last layer gives for some rows."""
        outputs = self.task.run(self.network, runtime, hints, inputs, rows.tolist())
        width = len(self.task.head.outputs)
        if len(outputs) and outputs.shape[1:] != (width,):
            raise MinibertError(f"the network gives {outputs[0].size} outputs, but its labels need {width}")
        return outputs.reshape(-1, width)

    def logits(self, inputs: Inputs, rows: np.ndarray, runtime: Runtime, hints: Hints) -> Iterator[np.ndarray]:
        """The logits of one block of rows after another."""
        size = LOGITS_PER_BLOCK // len(self.task.names)
        # A tagger has logits for each word, so a long text counts as many rows.
        counts = inputs.first.lengths if self.task.is_per_token else np.ones(len(inputs), int)  # [texts]
        for block in groups(rows.tolist(), size, size, lambda row: counts[row]):
            yield self.task.as_logits(self.outputs(inputs, np.array(block), runtime, hints))

    def check_saveable(self) -> None:
        config = _saveable_config(self.network, lambda config: self.task.build(config, "cls"))
        check_choice("pooling", self.pooling, POOLINGS)
        if config.max_positions < self.form.max_length:
            raise MinibertError(
                f"the network has {config.max_positions} positions, but reads {self.form.max_length} tokens"
            )

    def contents(self) -> Contents:
        task, form = self.task, self.form
        ours: dict[str, Any] = {} if form.pairs is None else {"input": asdict(form)}
        ours |= {"pooling": self.pooling, **task.settings(), "columns": self.columns, "training": self.record}
        config, head = self._config_and_head()
        weights = task.weights_to_save(self.network.state_dict())
        summary = self.summary.arrays() if self.summary else None
        return Contents(weights, config, self.tokenizer, ours, head, form.max_length, summary, self.card())

    def card(self) -> Card:
        config, head = self._config_and_head()
        record = dict(self.record)
        for split in ("dev", "test"):  # As in a terminal, no score is shown from a handful of rows.
            if "rows" in (record.get(split) or {}) and independent_cases(record[split]) < MIN_CASES:
                del record[split]
        return Card(config, record, head, self.task.names)

    def _config_and_head(self) -> tuple[Config, Head]:
        task, form = self.task, self.form
        config = with_pooling(config_of(self.network), self.pooling)
        # `transformers` reads the start of one text, and pools as `config` says. It tags as we do, as far as it reads.
        is_plain = task.is_per_token or (self.pooling, form.long, form.aux) == (config.pooling, "head", "none")
        return config, task.head._replace(is_plain=is_plain)


@dataclass(frozen=True)
class PretrainedModel:
    """A network with the MLM and NSP heads."""

    network: PretrainingModel
    config: Config  # that its folder is to have
    tokenizer: Tokenizer
    max_length: int
    untrained: Collection[str] = ()  # These parts are left out of a folder, or they would answer at random.
    settings: Mapping[str, Any] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)  # of its training

    def check_saveable(self) -> None:
        _saveable_config(self.network, PretrainingModel)

    def contents(self) -> Contents:
        weights = without_parts(self.network.state_dict(), self.untrained)
        ours = {**self.settings, "training": self.record}
        return Contents(weights, self.config, self.tokenizer, ours, max_length=self.max_length, card=self.card())

    def card(self) -> Card:
        return Card(self.config, self.record)


def _saveable_config(network: Model, build: Callable[[Config], Model]) -> Config:
    """The settings from which `build` makes just this network again, or a refusal that names what is in the way."""
    for name, module in network.named_modules():
        if added := addition(module):
            raise MinibertError(f"{name or 'the network'} has {added}, {REMEDY}")
    config = config_of(network)
    check_expressible(network, config, build)
    return config
