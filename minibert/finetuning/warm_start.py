"""Going on from a fine-tuned model: whether its head is kept, the options that go with it, and its new outputs."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import nn

from ..checkpoint.reading import Checkpoint
from ..errors import MinibertError, argument, some
from ..model.heads import initialize
from ..tasks.kinds import saved, saved_head
from ..tasks.options import FineTuningOptions
from ..tasks.task import Task
from ..text.inputs import InputFormat
from ..training.folder import RunFolder

Options = TypeVar("Options", bound=FineTuningOptions)
# The options that say how a head reads, each with the value that leaves it open.
READING = dict.fromkeys(("aux", "multi_label"))
READING |= {name: getattr(InputFormat, name) for name in ("max_windows", "question", "template")}


@dataclass
class Kept:
    """The head that a run goes on from."""

    task: Any
    form: InputFormat
    pooling: str
    multi_label: bool

    @staticmethod
    def find(options: Any, kind: str, start: Checkpoint, targets: Any, folder: RunFolder) -> "Kept | None":
        """None if the run is to have a new head."""
        if options.warm_start is False or not start.head:
            return None
        if folder.earlier and "warm_start" not in folder.earlier and not folder.overwrite:
            return None  # no run of format 1 kept a head
        if not options.warm_start and (start.head.kind != kind or kind == "regress" and len(start.head.outputs) > 1):
            return None
        saved_head(start, kind)
        kept = Kept(*saved(start), start.is_multi_label)
        if changed := kept._changes_outputs(kept.settle(options)):
            if options.warm_start:
                raise MinibertError(f"the head of {start.name} cannot be kept with another {argument(changed)}")
            return None
        return kept if options.warm_start or kept.task.knows(targets) else None

    def settle(self, options: Options) -> Options:
        """What the user has left open is as the head was trained. The recipe sees to `pooling` and `long`."""
        trained: dict[str, Any] = vars(self.form) | {"multi_label": self.multi_label}
        left = [name for name, unset in READING.items() if getattr(options, name, "absent") == unset]
        return replace(options, warm_start=True, **{name: trained[name] for name in left})

    def grown(self, head: nn.Linear, task: Task, seed: int) -> nn.Linear:
        """A head for `task`, with this one's weights for the outputs that both have."""
        self.task.restore(head)
        new = nn.Linear(head.in_features, len(task.head.outputs), device="meta").float().to_empty(device="cpu")
        initialize(new, torch.Generator().manual_seed(seed))
        task.start_head(new)
        for ours, theirs in zip(new.parameters(), head.parameters(), strict=True):
            ours.detach()[task.places_of(self.task)] = theirs.detach()
        return new

    def describe(self, task: Task) -> str:
        places = task.places_of(self.task)
        added = [name for place, name in enumerate(task.head.outputs) if place not in places]
        labels = f", with all its {len(self.task.names):,} labels" * (task.kind != "regress")
        return f"its head is kept{labels}" + f", and gains {some(added)}" * bool(added)

    def _changes_outputs(self, options: Any) -> str | None:
        """The option, if any, under which the outputs would mean something else."""
        if options._form().per_label != self.form.per_label:
            return "aux"
        return "multi_label" if getattr(options, "multi_label", False) != self.multi_label else None


def without_head(options: Options) -> Options:
    usual = {"aux": "none", "multi_label": False}
    left = {name: value for name, value in usual.items() if getattr(options, name, value) is None}
    return replace(options, warm_start=False, **left)  # type: ignore[arg-type]
