"""The trainer runs the loop an epoch at a time, with early stopping, progress, and saves from which it can resume.

`finetuning/fit.py` shows its use: `start_training`, and then `train_epoch` and `end_epoch` until `is_done`.
"""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torch import nn

from ..errors import MinibertError, argument
from ..fast.acceleration import Hints, accelerated
from .examples import Examples, Updates
from .gradient_checkpointing import gradient_checkpointing
from .loop import Step, train_steps
from .optimizer import adamw, loss_scaler
from .progress import Epoch, Meter, Progress
from .run import Run, Saveable
from .state import State, StateFile

SECONDS_BETWEEN_SAVES = 300


class Recipe(NamedTuple):
    epochs: int
    batch_size: int
    lr: float
    head_lr: float | None = None  # the rate of the network's `classifier`, if it has one


class DevScore(NamedTuple):
    score: float
    loss: float
    interval: tuple[float, float] | None = None  # of the score, for the line that shows it


class Snapshots(NamedTuple):
    every: int  # updates
    model: Saveable


@dataclass(frozen=True)
class EarlyStopping:
    """Chooses the best epoch by its dev score, and stops training when that has ceased to improve."""

    metric: str = ""
    patience: int | None = None  # epochs with no better score before training stops
    lower_is_better: bool = False
    keeps_last: bool = True  # whether the last epoch counts as the best, whatever its score

    def is_better(self, epoch: Epoch, best: Epoch) -> bool:
        if self.keeps_last:
            return True
        if epoch["dev_score"] == best["dev_score"] and "dev_loss" in best:
            return epoch["dev_loss"] < best["dev_loss"]
        return self._merit(epoch) > self._merit(best)

    def is_out_of_patience(self, history: list[Epoch]) -> bool:
        if not (self.patience and history):
            return False
        first_best = max(history, key=self._merit)
        return len(history) - first_best["epoch"] >= self.patience

    def _merit(self, epoch: Epoch) -> float:
        score = epoch["dev_score"] or 0.0
        return -score if self.lower_is_better else score


@dataclass
class Trainer:
    steps: Iterator[Step]  # the loop
    updates: Updates
    state: State
    meter: Meter
    early_stopping: EarlyStopping
    snapshots: Snapshots | None
    run: Run

    @property
    def progress(self) -> Progress:
        return self.state.progress

    def is_done(self) -> bool:
        history = self.progress.history
        return len(history) == self.updates.epochs or self.early_stopping.is_out_of_patience(history)

    def train_epoch(self) -> Epoch:
        """Make the updates that are left of the epoch under way, and return its totals."""
        last_step = (len(self.progress.history) + 1) * self.updates.per_epoch
        next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
        self.meter.start_clock()
        while self.progress.step < last_step:
            with self.run.runtime.own_randomness():
                step = next(self.steps)
            self.meter.count(step, self.updates.latest_tokens)
            self.take_snapshot_if_due()
            signal = self.run.pending_signal()
            if signal or time.monotonic() > next_save:
                self.meter.read_steps()
                self.run.save_state(self.state)
                next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
            if signal:
                self.run.stop(signal)
            if self.run.on_step:
                self.run.on_step(step.number, self.updates.latest_tokens)
        return self.meter.end_epoch(self.run.processes, self.state.scaler.is_enabled())

    def end_epoch(self, epoch: Epoch, model: Saveable, dev: DevScore | None = None) -> bool:
        """Record the epoch, and say whether it is the best so far. If so it is saved, so that a good model survives."""
        is_best = self._record(epoch, dev)
        signal = self.run.pending_signal()
        if self.is_done() and not signal:  # The caller is about to save the final model.
            return is_best
        if is_best and not self.early_stopping.keeps_last:
            weights = self.state.network.state_dict()
            self.state.best = {name: weight.to("cpu", copy=True) for name, weight in weights.items()}
        self.run.save_state(self.state)  # The state goes first, so a model with no state beside it is a finished one.
        if is_best:
            self.run.save_model(model)
        if signal:
            self.run.stop(signal)
        return is_best

    def take_snapshot_if_due(self) -> None:
        if self.snapshots and self.progress.step % self.snapshots.every == 0:
            self.meter.read_steps()
            self.run.save_state(self.state)  # A run that is killed after this takes the snapshot when it resumes.
            self.run.save_model(self.snapshots.model, f"snapshots/step-{self.progress.step}")

    def _record(self, epoch: Epoch, dev: DevScore | None) -> bool:
        progress = self.progress
        if dev:
            if not math.isfinite(dev.score):
                raise progress.divergence()
            epoch["dev_score"], epoch["dev_loss"] = dev.score, dev.loss
        is_first = not progress.history
        is_best = is_first or self.early_stopping.is_better(epoch, progress.history[progress.best_epoch - 1])
        progress.history.append(epoch)
        if self.is_done() and progress.bad_steps == progress.step:
            raise MinibertError(f"every update overflowed, so nothing was learned: use {argument('precision', 'fp32')}")
        # Dev rows that are too few to choose an epoch would only mislead with a score after each.
        metric = None if self.early_stopping.keeps_last else self.early_stopping.metric
        self.meter.report(epoch, metric, dev.interval if dev else None)
        if is_best:
            progress.best_epoch = epoch["epoch"]
            self.state.best = {}  # The network itself holds the best weights now.
        return is_best


@contextmanager
def start_training(
    network: nn.Module,
    examples: Examples,
    recipe: Recipe,
    run: Run,
    early_stopping: EarlyStopping = EarlyStopping(),  # noqa: B008
    snapshots: Snapshots | None = None,
) -> Iterator[Trainer]:
    """Yields a trainer of any module. When the block ends, it has the weights of its best epoch."""
    if not any(weight.requires_grad for weight in network.parameters()):
        raise MinibertError("every weight of the network is frozen, so there is nothing to train")
    options, runtime = run.options, run.runtime
    hints = Hints(examples.used_ids, bool(options.compile))
    with (
        accelerated(network, runtime, training=True, hints=hints),
        gradient_checkpointing(network, runtime, enabled=options.gradient_checkpointing),
    ):
        own_rates = {network.get_submodule("classifier"): recipe.head_lr} if recipe.head_lr else {}
        state = State(network, adamw(network, recipe.lr, own_rates), loss_scaler(runtime))
        if run.is_resumed and run.out:
            StateFile(run.out).restore(state)

        updates = Updates(examples, recipe.batch_size * options.accumulate, recipe.epochs, run)
        steps = train_steps(
            run.processes.wrap(network),
            examples.loss,
            updates.after(state.progress.step),
            steps=updates.total,
            start=state.progress.step,
            optimizer=state.optimizer,
            scaler=state.scaler,
            device=runtime.device,
            precision=runtime.precision,
        )
        log = Path(options.log).expanduser() if options.log and run.processes.is_first else None
        meter = Meter(state.progress, updates.per_epoch, recipe.epochs, options.quiet, log)
        with closing(meter), closing(steps):  # Otherwise a traceback would keep the loop, and its device, open.
            trainer = Trainer(steps, updates, state, meter, early_stopping, snapshots, run)
            trainer.take_snapshot_if_due()
            yield trainer
    if state.best:
        network.load_state_dict(state.best)
    # The caller may keep the trainer for its progress, but should not keep AdamW's moments alive with it.
    state.best = {}
    state.optimizer.state.clear()
