"""A fit, from top to bottom: from texts and their targets to a fine-tuned model, for any kind of task."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import nn

from ..checkpoint import migrations
from ..checkpoint.reading import Checkpoint
from ..data.rows import Split
from ..errors import tell
from ..tasks.kinds import Kind
from ..tasks.options import FitOptions
from ..tasks.task import Objective, Scores, Task
from ..tasks.tokenized import warn_of_truncation
from ..training.examples import Examples
from ..training.progress import Progress, Update
from ..training.resuming import EarlierRun, begin_run, find_earlier_run
from ..training.run import Run
from ..training.trainer import EarlyStopping, Recipe, start_training
from .calibration import calibrate, can_calibrate
from .forgetting import Risk, describe_risk, risk_of_forgetting
from .models import Columns, FittedModel, TrainedHead
from .network import check_freeze, frozen_layers, network_to_train
from .recipe import (
    choose_recipe,
    describe_recipe,
    options_to_choose,
    replay_recipe,
    with_long_and_pooling,
    with_resumed_options,
)
from .replay import Replay, summarised
from .splits import Given, Rows, Splits, checked_rows, describe_splits, input_format, tokenize, with_dev
from .start import Start
from .validation import Validated, Validation
from .warm_start import head_to_keep, with_head_options


class Fit(NamedTuple):
    model: FittedModel
    updates: list[Update]
    dev_rows: np.ndarray  # those of the training rows that were cut off as dev
    test: Split | None  # checked, and not yet scored


def fine_tune(kind: Kind, start: Start, given: Given, options: FitOptions, run: Run) -> Fit:
    """Each step takes values and returns one. The network is made last, so that bad input is refused at once."""
    # What came before. A run that is resumed, and a trained head that is kept, settle some of the options left open.
    earlier = find_earlier_run(run, start)
    chosen = options_to_choose(options, earlier)  # the names of those for which the user gave no value
    options = with_resumed_options(options, earlier)
    kept = head_to_keep(start, kind, options, given, earlier, run.runtime)
    options = with_head_options(options, kept)

    # The task, which has the labels; the texts as token ids; and the dev split.
    task, rows = _task_and_rows(kind, start, given, options, kept, earlier)
    splits = tokenize(task, rows, input_format(rows, options, start, kept), start)
    options = with_long_and_pooling(options, start, splits.train.inputs, kept)
    splits = splits.read_as(options.input_format().long)
    splits = with_dev(splits, task, options, earlier)

    # The loss; and the recipe, which is the epochs, the batch size and the learning rates.
    objective = kind.objective(task, splits.train, options)
    risk = risk_of_forgetting(task, splits, given.labels, kept, earlier)
    if risk:  # The rows lack some of what the model knows, so its head alone is trained.
        objective = objective.for_update(risk.kept.task)
        recipe = replay_recipe(options, start.config.hidden_size)
    else:
        recipe = choose_recipe(options, start.config.hidden_size, objective, kept.task if kept else None)

    # A run is known by its settings and its data. If this very run has ended already, its model is handed back.
    settings = options.values() | recipe._asdict() | {"chosen": chosen}
    run, finished = begin_run(run, earlier, settings, start, objective.arrays() + splits.arrays())
    if finished:
        return Fit(_finished_model(finished, kind, objective), [], splits.cut_rows, rows.test)

    # The network; its training; and the model of the best epoch, which is saved if the run has a folder.
    recipe_line = describe_recipe(recipe, options, chosen, objective, bool(risk))
    _tell_plan(splits, objective, [recipe_line, *describe_risk(risk, kept, task, splits.dev)], options.quiet)
    network = network_to_train(start, kind, kept, objective, options, run.runtime)
    inputs = splits.train.inputs
    columns = _columns(given, kept, task)
    model = FittedModel(network, inputs.tokenizer, inputs.form, objective.task, columns, {"base": start.base})
    validation = Validation.of(splits, objective, options, earlier, risk.unknown if risk else [], run)
    model, progress = train_and_save(model, objective, recipe, risk, validation, options, run)
    return Fit(model, progress.updates, splits.cut_rows, rows.test)


def train_and_save(
    model: FittedModel,
    objective: Objective,
    recipe: Recipe,
    risk: Risk | None,
    validation: Validation | None,
    options: FitOptions,
    run: Run,
) -> tuple[FittedModel, Progress]:
    """The part of a fit that can be stopped and resumed."""
    run.check_saveable(model)
    replay = Replay.of(model, objective, risk, recipe, run) if risk else None
    trained = replay.head.layers if replay else model.network
    with run.resumable(), frozen_layers(model.network, options.freeze):
        progress, best = train(model, trained, replay or objective, recipe, validation, run)
        if validation:
            best = _conclude(model, best, progress.best_epoch, validation, risk, options)
        model = finish(model, objective, progress, best, options, run)
        model = summarised(model, objective, replay, run)
        run.save_model(model)
    return model, progress


def train(
    model: FittedModel, trained: nn.Module, examples: Examples, recipe: Recipe, validation: Validation | None, run: Run
) -> tuple[Progress, Validated | None]:
    """Train the model's network, or a part of it, in place. Validate it after each epoch, and keep the best.

    Returns the progress, and that epoch's validation if it took place since the run was last resumed.
    """
    best = None
    early_stopping = validation.early_stopping if validation else EarlyStopping()
    with start_training(trained, examples, recipe, run, early_stopping) as trainer:
        while not trainer.is_done():
            epoch = trainer.train_epoch()
            if validation is None:
                trainer.end_epoch(epoch, model)
                continue
            validated = validation.validate(model)
            is_best = trainer.end_epoch(epoch, replace(model, task=validated.task), validated.dev_score)
            if is_best:
                best = validated
    return trainer.progress, best


def finish(
    model: FittedModel, objective: Objective, progress: Progress, best: Validated | None, options: FitOptions, run: Run
) -> FittedModel:
    """The trained model as it is handed over: with what was tuned on dev, and with the record of its training."""
    task, dev_scores = model.task, None
    if best:
        task = best.task
        dev_scores = overall_scores(best.scores)
    record = model.record | {
        "run": run.settings,
        "history": progress.history,
        "best_epoch": progress.best_epoch,
        "dev": dev_scores,
        "metric": options.metric or objective.metric,
        "finished": True,
    }
    return replace(model, task=objective.final_task(task, model.network.classifier, options.quiet), record=record)


def overall_scores(scores: Scores) -> dict[str, float]:
    """Those that are saved with a model: its numbers, without any tables."""
    return {name: score for name, score in scores.items() if isinstance(score, int | float)}


def _task_and_rows(
    kind: Kind, start: Start, given: Given, options: FitOptions, kept: TrainedHead | None, earlier: EarlierRun
) -> tuple[Task, Rows]:
    options.check_together()
    check_freeze(options.freeze, start)
    if kind.check_labels and not kept and not earlier.required_settings:
        kind.check_labels(options, given.labels)
    labels = migrations.labels_as_begun(earlier.required_settings, given.labels)
    task, train_rows = kind.new_task(options, given.texts, labels, kept.task if kept else None)
    task = migrations.task_as_begun(earlier.required_settings, task)
    return task, checked_rows(task, train_rows, given)


def _conclude(
    model: FittedModel,
    best: Validated | None,
    epoch: int,
    validation: Validation,
    risk: Risk | None,
    options: FitOptions,
) -> Validated:
    """The final dev scores, after any calibration. The user is told which epoch is kept, and warned of a poor one."""
    if options.wants_calibration and can_calibrate(model, validation, risk):
        best = calibrate(model, validation)
    elif best is None:
        best = validation.validate(model)
    best.task.advise(best.scores, validation.dev.truth())
    if validation.early_stopping.keeps_last:
        reason = f"the last: {len(validation.dev.indices)} dev rows are too few to choose"
    else:
        reason = "the best on dev"
    tell(f"keeping epoch {epoch}, {reason}", options.quiet)
    return best


def _tell_plan(splits: Splits, objective: Objective, more_lines: list[str], quiet: bool) -> None:
    for line in [*describe_splits(splits, objective.describe()), *more_lines]:
        tell(line, quiet)
    inputs = splits.train.inputs
    warn_of_truncation(inputs.count_cut(), len(inputs), inputs.form)


def _finished_model(checkpoint: Checkpoint, kind: Kind, objective: Objective) -> FittedModel:
    model = FittedModel.load(checkpoint, kind)
    return replace(model, task=objective.final_task(model.task, model.network.classifier, quiet=True))


def _columns(given: Given, kept: TrainedHead | None, task: Task) -> Columns:
    """The columns that the commands will look for in other files."""
    columns = given.columns or (kept.columns if kept else {})
    return columns | task.label_columns
