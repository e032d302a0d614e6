"""The one training loop, for fine-tuning and post-training, on one process or many."""

import math
import signal
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
from torch import Tensor

from ..model.heads import Model
from . import distributed
from .meter import Meter, not_finite
from .optimizer import schedule
from .resume import Progress, ResumeState, deferred_signals
from .runtime import Runtime
from .task import Recipe, Task
from .updates import Updater

SECONDS_BETWEEN_SAVES = 300


def train(
    model: Model,
    task: Task,
    recipe: Recipe,
    runtime: Runtime,
    *,
    score: Callable[[], float] | None = None,
    score_name: str = "score",
    deliver: Callable[[], None] = lambda: None,
    state: ResumeState | None = None,
    on_step: Callable[[int, int], object] | None = None,
    quiet: bool = False,
) -> Progress:
    """Train `model` in place, and leave it with the weights of its best epoch.

    `score` rates the model on dev data, higher being better; without it the last epoch is the best.
    `deliver` is called after each best epoch but the final one, so that a good model survives whatever follows.
    `on_step` is given the number of updates so far, and the tokens of the last one.
    """
    size = recipe.examples_per_update
    epoch_steps = math.ceil(task.size / size)
    steps = epoch_steps * recipe.epochs
    updater = Updater(model, task, recipe, runtime, steps)

    progress = Progress()
    best: dict[str, Tensor] = {}
    if state and state.exists():
        progress = state.read_progress()
        optimizer_state, best = state.read_tensors()
        updater.optimizer.load_state(optimizer_state)
        del optimizer_state
    meter = Meter(updater, progress, epoch_steps, recipe.epochs, quiet)
    next_save = time.monotonic() + SECONDS_BETWEEN_SAVES

    with closing(meter.bar), deferred_signals(state is not None) as signals:
        for epoch in range(len(progress.history), recipe.epochs):
            keys = task.epoch(np.random.default_rng([recipe.seed, 0, epoch]))
            meter.restart_clock()
            for start in range((progress.step - epoch * epoch_steps) * size, task.size, size):
                # Seeding each step makes a resumed run draw the same masks and dropout as an unbroken one.
                rng = np.random.default_rng([recipe.seed, 1, progress.step])
                examples = [task.example(key, rng) for key in keys[start : start + size].tolist()]
                runtime.seed(int(rng.integers(2**62)) + updater.rank)
                updater.update(examples, schedule(progress.step, steps))

                tokens = sum(example.length for example in examples)
                meter.count(tokens)
                stop = distributed.largest(max(signals, default=0), updater.processes)  # all stop at the same step
                if state and (stop or time.monotonic() > next_save):
                    meter.look()
                    state.save(progress, updater.optimizer.state(), best)
                    next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
                if stop:
                    distributed.gather(None, updater.processes)  # none may leave before the state is written
                    raise KeyboardInterrupt(signal.Signals(stop))
                if on_step:
                    on_step(progress.step, tokens)

            totals = meter.end_epoch()
            updater.sync()
            dev_score = score() if score else None
            if dev_score is not None and not math.isfinite(dev_score):
                raise not_finite(progress)
            is_best = dev_score is None or all(dev_score > earlier["dev_score"] for earlier in progress.history)
            progress.history.append({**totals, "dev_score": dev_score})
            meter.report(progress.history[-1], score_name)
            if is_best:
                progress.best_epoch, best = epoch + 1, {}
            if epoch + 1 == recipe.epochs or epoch + 1 - progress.best_epoch == recipe.patience:
                break
            if is_best and score:
                best = {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}
            if state:  # before the model, so that a folder with a model and no state is a finished run
                state.save(progress, updater.optimizer.state(), best)
            if is_best:
                deliver()

    if best:
        model.load_state_dict(best)
    return progress
