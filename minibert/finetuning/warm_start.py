"""A warm start: going on from a fine-tuned model, with the head that it has."""

from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..errors import MinibertError, argument, some
from ..model.heads import initialize
from ..tasks.kinds import Kind
from ..tasks.options import FitOptions
from ..tasks.task import Task, UnsuitableHead
from .models import TrainedHead
from .start import Start

Options = TypeVar("Options", bound=FitOptions)
FORMAT_OPTIONS = ("aux", "max_windows", "question", "template")  # The recipe sees to `long` and `pooling`.
FOR_A_NEW_HEAD = {"aux": "none", "multi_label": False}


def head_to_keep(start: Start, kind: Kind, options: FitOptions, labels: Any) -> TrainedHead | None:
    """The start's head; or None if the fit is to have a new one.

    Unless `warm_start` says otherwise, a head is kept if it can be, and if the rows' targets resemble its own.
    """
    if options.warm_start is False or not start.has_head:
        return None
    try:
        head = start.trained_head(kind)
        _check_same_outputs(head, with_head_options(options, head), start.name)
    except UnsuitableHead:
        if options.warm_start:
            raise
        return None
    return head if options.warm_start or head.task.resembles(labels) else None


def with_head_options(options: Options, kept: TrainedHead | None) -> Options:
    """Fill in the options that say how the head reads and answers. A kept head goes on as it was trained."""
    if kept:
        values = {name: getattr(kept.form, name) for name in FORMAT_OPTIONS} | kept.task.implied_options
    else:
        values = FOR_A_NEW_HEAD
    given, defaults = options.values(), type(options)().values()
    left_open = [name for name in values if name in given and given[name] == defaults[name]]
    return options.with_values({name: values[name] for name in left_open} | {"warm_start": kept is not None})


def grow_head(head: nn.Linear, kept: Task, task: Task, bias: Tensor | None, seed: int) -> None:
    """Give a kept head the outputs of `task`. Those that it has keep their weights, and new ones start at `bias`."""
    if type(head) is not nn.Linear or dict(head.named_parameters()).keys() != {"weight", "bias"}:
        raise MinibertError(
            "a fit adds to, orders and scales the rows of the network's classifier, so that must be a plain nn.Linear: "
            "put your own layers before it, in the pooler or the encoder"
        )
    added = _added_outputs(kept, task)
    if added and not head.weight.requires_grad:
        raise MinibertError(f"the network's classifier is frozen, so it could not learn {some(added)}: unfreeze it")

    head.out_features = len(task.head.outputs)
    fresh = nn.Linear(head.in_features, head.out_features, device="meta").float().to_empty(device="cpu")
    initialize(fresh, torch.Generator().manual_seed(seed))
    if bias is not None:
        fresh.bias.detach().copy_(bias)
    for weight, fresh_weight in ((head.weight, fresh.weight), (head.bias, fresh.bias)):
        grown = fresh_weight.detach().to(weight.device)
        grown[task.places_of(kept)] = weight.detach()
        weight.data = grown


def describe_kept_head(kept: Task, task: Task) -> str:
    message = "its head is kept"
    if len(kept.names) > 1:
        message += f", with all its {len(kept.names):,} labels"
    if added := _added_outputs(kept, task):
        message += f", and gains {some(added)}"
    return message


def _added_outputs(kept: Task, task: Task) -> list[str]:
    places = set(task.places_of(kept))
    return [name for place, name in enumerate(task.head.outputs) if place not in places]


def _check_same_outputs(head: TrainedHead, options: FitOptions, model: str) -> None:
    """Refuse options under which the head's outputs would mean something else."""
    changed = [name for name, value in head.task.implied_options.items() if getattr(options, name) != value]
    if options.input_format().per_label != head.form.per_label:
        changed.insert(0, "aux")
    if changed:
        raise UnsuitableHead(f"the head of {model} cannot be kept with another {argument(changed[0])}")
