"""A warm start: going on from a fine-tuned model, with the head that it has."""

import functools
from contextlib import suppress
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..checkpoint import migrations
from ..errors import MinibertError, argument, silent, some, warn
from ..model.heads import initialize
from ..runtime import Runtime
from ..tasks.kinds import Kind
from ..tasks.options import FitOptions
from ..tasks.task import Task, Trial, UnsuitableHead
from ..tasks.tokenized import Targets, TokenizedSplit, Truth
from ..training.resuming import EarlierRun
from .models import TrainedHead
from .splits import Given
from .start import Start

Options = TypeVar("Options", bound=FitOptions)
FORMAT_OPTIONS = ("aux", "max_windows", "question", "template")  # The recipe sees to `long` and `pooling`.
TRIAL_ROWS = 200
FOR_A_NEW_HEAD = {"aux": "none", "multi_label": False}


def head_to_keep(
    start: Start, kind: Kind, options: FitOptions, given: Given, earlier: EarlierRun, runtime: Runtime
) -> TrainedHead | None:
    """The start's head; or None if the fit is to have a new one.

    Unless `warm_start` says otherwise, a head is kept if it can be, and if the rows' targets are like its own.
    """
    if options.warm_start is False or not start.has_head:
        return None
    try:
        head = start.trained_head(kind)
    except UnsuitableHead:
        if options.warm_start:
            raise
        return None

    trial = functools.partial(_trial, start, kind, head.task, given, runtime)
    if not head.task.resembles(given.labels) and not migrations.has_older_rules(earlier.required_settings):
        with silent(), suppress(MinibertError):  # What is wrong with the rows is for the fit itself to say.
            head = head._replace(task=head.task.reaching(trial))

    if changed := _option_that_changes_outputs(head, with_head_options(options, head)):
        if options.warm_start:
            raise UnsuitableHead(f"the head of {start.name} cannot be kept with another {argument(changed)}")
        cause, remedy = f"{argument(changed)} is not what it was trained with", f"leave {argument(changed)} open"
    elif options.warm_start:
        return head
    elif not head.task.resembles(given.labels):
        cause, remedy = head.task.unlikeness, f"pass {argument('warm_start', True)}"
    elif _is_unrelated(head, given, trial):
        cause = "it does not predict the rows' labels of the same names"
        remedy = f"pass {argument('warm_start', True)}"
    else:
        return head
    warn(
        f"{head.task.describe_dropped(start.name)} are dropped, since {cause}: to keep them, {remedy}; "
        f"{argument('warm_start', False)} drops them without this warning"
    )
    return None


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
    message = f"its head is kept{kept.describe_kept()}"
    if added := _added_outputs(kept, task):
        message += f", and gains {some(added)}"
    return message


def _added_outputs(kept: Task, task: Task) -> list[str]:
    names = task.head.outputs
    return [names[place] for place in task.new_outputs(kept)]


def _option_that_changes_outputs(head: TrainedHead, options: FitOptions) -> str | None:
    """An option under which the head's outputs would mean something else."""
    if options.input_format().per_label != head.form.per_label:
        return "aux"
    return next((name for name, value in head.task.implied_options.items() if getattr(options, name) != value), None)


def _is_unrelated(head: TrainedHead, given: Given, trial: Trial) -> bool:
    """Unrelated tasks may both call their labels 0 and 1, so the head is tried on some of the rows."""
    task = head.task
    with silent(), suppress(MinibertError):  # What is wrong with the rows is for the fit itself to say.
        _, targets = _trial_rows(task, given)
        found = {label for target in targets.rows for label in task.labels_in(target)}
        if found.issuperset(task.kept_labels(task)):  # It has no label that could be given in error.
            return False
        own_score = (head.record.get("dev") or {}).get(task.usual_metric, 1.0)
        return task.is_unrelated(*trial(), own_score)
    return False


def _trial(start: Start, kind: Kind, task: Task, given: Given, runtime: Runtime) -> tuple[np.ndarray, Truth]:
    texts, targets = _trial_rows(task, given)
    model = start.trained_model(kind)
    model.network.to(runtime.device)
    split = TokenizedSplit.of(model.inputs(texts), targets, "train")
    return task.as_logits(model.outputs(split.inputs, split.indices, runtime, None)), split.truth()


def _trial_rows(task: Task, given: Given) -> tuple[list, Targets]:
    rows = task.as_split(given.texts, given.labels)
    picked = np.random.default_rng(0).permutation(len(rows.texts))[:TRIAL_ROWS]
    return [rows.texts[row] for row in picked], task.encode([rows.labels[row] for row in picked], "train")
