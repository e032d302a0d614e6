"""A fine-tuned model's parts: all that is saved, and all that is needed to predict."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from ..checkpoint.claims import real_folder
from ..checkpoint.reading import Checkpoint
from ..checkpoint.writing import Contents, write_model
from ..errors import MinibertError, argument, check_choice
from ..fast.acceleration import Hints
from ..model.config import Config
from ..model.heads import POOLINGS
from ..runtime import Runtime
from ..tasks.kinds import saved
from ..tasks.task import Task
from ..text.inputs import InputFormat
from ..text.wordpiece import Tokenizer
from ..training.folder import recorded_name
from ..training.resume import Weights

AnyTask = TypeVar("AnyTask", bound=Task)
LOGITS_PER_BLOCK = 2**21  # with thousands of labels, this and not the texts bounds memory


@dataclass
class Predictor(Generic[AnyTask]):
    network: Any  # what the task builds
    tokenizer: Tokenizer
    form: InputFormat
    task: AnyTask
    columns: dict[str, list[str]] = field(default_factory=dict)  # of the table that it was trained on, by role
    training: dict[str, Any] = field(default_factory=dict)  # the run's settings and history, for the record
    updates: list[dict[str, Any]] = field(default_factory=list)  # of the run; a folder does not keep them
    name: str = ""  # of the checkpoint that it was loaded from, without any local path
    folder: Path | None = None  # and its folder

    def check_spared(self, out: str | Path | None, role: str) -> None:
        """A run writes to `out` from its first epoch on, and if stopped needs this model as it was."""
        if out is not None and self.folder and real_folder(self.folder) == real_folder(Path(out).expanduser()):
            raise MinibertError(f"{argument('out')} is the {role}'s folder, which a stopped run needs: choose another")

    def inputs(self, texts: Sequence[Any]) -> Any:
        return self.task.tokenize(texts, self.form, self.tokenizer)

    def outputs(self, inputs: Any, rows: np.ndarray, runtime: Runtime, hints: Hints | None) -> np.ndarray:
        """The network's own."""
        outputs, width = self.task.run(self.network, runtime, hints, inputs, rows.tolist()), len(self.task.head.outputs)
        if len(outputs) and outputs.shape[1:] != (width,):
            raise MinibertError(f"the network gives {outputs[0].size} outputs, but its labels need {width}")
        return outputs.reshape(-1, width)

    def logits(self, inputs: Any, rows: np.ndarray, runtime: Runtime, hints: Hints) -> Iterator[np.ndarray]:
        """A block of rows at a time."""
        size = LOGITS_PER_BLOCK // len(self.task.names)
        for start in range(0, len(rows), size):
            yield self.task.as_logits(self.outputs(inputs, rows[start : start + size], runtime, hints))

    def save(self, folder: Path, weights: Weights, config: Config) -> None:
        task, form, run = self.task, self.form, self.training.get("run")
        check_choice("pooling", pooling := getattr(self.network, "pooling", "cls"), POOLINGS)
        if config.max_positions < form.max_length:
            raise MinibertError(f"the network has {config.max_positions} positions, but reads {form.max_length} tokens")
        if run and Path(run["model"]).is_absolute():  # as format 1 recorded it
            run["model"] = recorded_name(Path(run["model"]).name, run["model"])
        ours = {
            **({} if form.pairs is None else {"input": asdict(form)}),
            "pooling": pooling,
            **task.settings(),
            "columns": self.columns,
            "training": self.training,
        }
        # `transformers` reads the head of one text, and pools [CLS]. It tags as we do, as far as it reads.
        is_plain = task.kind == "tag" or (pooling, form.long, form.aux) == ("cls", "head", "none")
        head = task.head._replace(is_plain=is_plain)
        write_model(folder, Contents(task.stored(weights), config, self.tokenizer, ours, head, form.max_length))

    @staticmethod
    def load(checkpoint: Checkpoint) -> "Predictor":
        task, form, pooling = saved(checkpoint)
        network, absent = checkpoint.load(lambda: task.build(checkpoint.config, pooling))
        if absent:
            raise MinibertError(f"{checkpoint.name} lacks the tensors of its {absent[0]}: the checkpoint is incomplete")
        task.restore(network.classifier)
        training, name = checkpoint.ours.get("training", {}), checkpoint.public_name
        return Predictor(
            network,
            checkpoint.tokenizer,
            form,
            task,
            checkpoint.columns,
            training,
            name=name,
            folder=checkpoint.source.folder,
        )
