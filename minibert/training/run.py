"""A run: the loop, with epochs, dev scores, saves, signals and progress around it."""

import itertools
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import nn

from ..errors import MinibertError, argument
from ..fast.acceleration import Hints, accelerated
from ..fast.known import Inert, replaced
from ..model.heads import Model
from ..runtime import Runtime
from .examples import Examples, share_out
from .folder import RunFolder
from .loop import Passes, Step, train_steps
from .meter import Meter, not_finite
from .optimizer import adamw, loss_scaler
from .options import RunOptions
from .recomputing import recomputed
from .resume import Progress, State, Weights
from .signals import deferred_signals

SECONDS_BETWEEN_SAVES = 300


class Judge(NamedTuple):
    """Picks the best epoch. Without one, the last is the best."""

    metric: str
    rate: Callable[[], dict[str, float]]  # the network's `dev_score` and its `dev_loss`
    patience: int | None = None  # epochs without a better score before training stops
    is_error: bool = False  # lower scores are the better ones
    keeps_last: bool = False  # it only scores the epochs

    def merit(self, epoch: dict) -> float:
        return -epoch["dev_score"] if self.is_error else epoch["dev_score"]

    def prefers(self, epoch: dict, best: dict) -> bool:
        """A tie goes to the lower dev loss, where both have one."""
        if self.keeps_last:
            return True
        if epoch["dev_score"] == best["dev_score"] and "dev_loss" in best:
            return epoch["dev_loss"] < best["dev_loss"]
        return self.merit(epoch) > self.merit(best)


class Snapshots(NamedTuple):
    every: int  # updates
    save: Callable[[int], None]  # keeps the network as it is after that many updates


@dataclass
class Run:
    network: Model
    examples: Examples
    options: RunOptions
    runtime: Runtime
    folder: RunFolder
    deliver: Callable[[Weights], None]  # saves each best epoch but the final one, so that a good model survives
    on_step: Callable[[int, int], object] | None = None  # is given the updates so far, and the last one's tokens
    judge: Judge | None = None
    snapshots: Snapshots | None = None

    def train(self, finish: Callable[[Progress], None], own_rates: dict[nn.Module, float] | None = None) -> None:
        """Train the network in place, give it the weights of its best epoch, and have `finish` save it."""
        self.update_size = self.options.batch_size * self.options.accumulate
        self.epoch_steps = math.ceil(self.examples.size / self.update_size)
        hints = Hints(self.examples.used_ids, bool(self.options.compile))
        with deferred_signals(self.folder.path is not None) as self.signals:
            with accelerated(self.network, self.runtime, training=True, hints=hints), self._checkpointing():
                progress, best = self._train_epochs(own_rates)
            if best:
                self.network.load_state_dict(best)
            finish(progress)
            self.folder.remove_state()

    def _train_epochs(self, own_rates: dict[nn.Module, float] | None) -> tuple[Progress, Weights]:
        state = State(self.network, adamw(self.network, self.options.lr, own_rates), loss_scaler(self.runtime))
        self.folder.restore(state)
        steps = train_steps(
            self.folder.processes.wrap(self.network),
            self.examples.loss,
            self._updates(state.progress.step),
            steps=self.epoch_steps * self.options.epochs,
            start=state.progress.step,
            optimizer=state.optimizer,
            scaler=state.scaler,
            device=self.runtime.device,
            precision=self.runtime.precision,
        )
        log = Path(self.options.log).expanduser() if self.options.log and self.folder.processes.is_first else None
        meter = Meter(state.progress, self.epoch_steps, self.options.epochs, self.options.quiet, log)
        with closing(meter.bar), closing(steps):  # or a traceback would keep the loop, and its device, open
            self._snapshot(state, meter)
            while not self._is_over(state.progress):
                self._train_epoch(steps, state, meter)
                self._end_epoch(state, meter)
        return state.progress, state.best

    def _updates(self, start: int) -> Iterator[Passes | None]:
        """Each is seeded by its number, so that a resumed run draws the same masks and dropout as an unbroken one."""
        yield from itertools.repeat(None, start)  # which the loop skips
        seed, size = self.options.seed, self.update_size
        for epoch in range(start // self.epoch_steps, self.options.epochs):
            keys, first = self.examples.epoch(np.random.default_rng([seed, 0, epoch])), epoch * self.epoch_steps
            for step in range(max(start, first), first + self.epoch_steps):
                rng = np.random.default_rng([seed, 1, step])
                batch = [self.examples.example(key, rng) for key in keys[(step - first) * size :][:size].tolist()]
                self.runtime.seed(int(rng.integers(2**62)) + self.folder.processes.rank)
                self.tokens = sum(example.length for example in batch)
                yield share_out(batch, self.folder.processes, self.options.accumulate, self.runtime.tokens_per_pass)

    def _train_epoch(self, steps: Iterator[Step], state: State, meter: Meter) -> None:
        progress, next_save = state.progress, time.monotonic() + SECONDS_BETWEEN_SAVES
        meter.restart_clock()
        while progress.step < (len(progress.history) + 1) * self.epoch_steps:
            with self.runtime.own_randomness():
                step = next(steps)
            meter.count(step, self.tokens)
            self._snapshot(state, meter)
            stop = self._signal()
            if stop or time.monotonic() > next_save:
                meter.look()
                self.folder.save_state(state)
                self._stop_for(stop)
                next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
            if self.on_step:
                self.on_step(step.number, self.tokens)

    def _end_epoch(self, state: State, meter: Meter) -> None:
        progress = state.progress
        epoch: dict = meter.end_epoch(self.folder.processes, state.scaler.is_enabled()) | {"dev_score": None}
        if self.judge:
            epoch |= self.judge.rate()
            if not math.isfinite(epoch["dev_score"]):
                raise not_finite(progress)
        earlier = progress.history
        is_best = not (self.judge and earlier) or self.judge.prefers(epoch, earlier[progress.best_epoch - 1])
        progress.history.append(epoch)
        if self._is_over(progress) and progress.bad_steps == progress.step:
            raise MinibertError(f"every update overflowed, so nothing was learned: use {argument('precision', 'fp32')}")
        meter.report(epoch, self.judge.metric if self.judge else "")
        if is_best:
            progress.best_epoch, state.best = len(progress.history), {}
        stop = self._signal()
        if self._is_over(progress) and not stop:
            return
        if is_best and self.judge and not self.judge.keeps_last:
            state.best = {name: tensor.to("cpu", copy=True) for name, tensor in self.network.state_dict().items()}
        self.folder.save_state(state)  # before the model, so that a model with no state beside it is a finished one
        if is_best:
            self.deliver(state.best or self.network.state_dict())
        self._stop_for(stop)

    def _snapshot(self, state: State, meter: Meter) -> None:
        if self.snapshots and state.progress.step % self.snapshots.every == 0:
            meter.look()
            self.folder.save_state(state)  # first, so that a run killed in between makes the snapshot when it resumes
            self.snapshots.save(state.progress.step)

    def _is_over(self, progress: Progress) -> bool:
        if len(progress.history) == self.options.epochs:
            return True
        if not (self.judge and self.judge.patience and progress.history):
            return False
        scores = [self.judge.merit(epoch) for epoch in progress.history]
        return len(scores) - 1 - scores.index(max(scores)) >= self.judge.patience

    def _signal(self) -> int:
        return self.folder.processes.largest(max(self.signals, default=0))  # all stop at the same step

    def _stop_for(self, received: int) -> None:
        if received:
            self.folder.processes.gather(None)  # none may leave before the state is written
            raise KeyboardInterrupt(signal.Signals(received))

    def _checkpointing(self) -> ExitStack:
        with ExitStack() as undo:
            for layer in self.network.encoder.layers if self.options.gradient_checkpointing else ():
                undo.enter_context(replaced(layer, "forward", Inert(recomputed, layer.forward, self.runtime)))
            return undo.pop_all()
