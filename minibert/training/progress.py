"""How far a run has come: the progress bar, the log of updates, and the watch for a loss that is no longer a number."""

import json
import math
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

import torch
from tqdm import tqdm

from ..data.new_files import check_new_file
from ..errors import MinibertError, argument, is_speaking
from .loop import Step
from .processes import Processes

MAX_BAD_STEPS = 20  # in a row; fp16 overflows a few times while its loss scale settles
SECONDS_BETWEEN_READS = 1.0  # Reading the loss makes the host wait for the GPU.
SECONDS_BETWEEN_LINES = 30  # Outside a terminal there are lines, since a file would keep every redraw of a bar.
LOG_BEGINNING = b'{"update": 1,'
Update = dict[str, float | None]  # its number, loss, rate and gradient norm; None stands for NaN or infinity


class Epoch(TypedDict, total=False):
    epoch: int  # counted from 1
    loss: float
    tokens: int
    seconds: float
    dev_score: float | None  # None if there are no dev rows
    dev_loss: float


@dataclass
class Progress:
    step: int = 0  # the number of updates made
    history: list[Epoch] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    best_epoch: int = 0
    bad_steps: int = 0  # the latest updates, in a row, that were skipped for a gradient that was not finite
    # The totals of the epoch under way:
    loss_sum: float = 0.0
    tokens: int = 0
    seconds: float = 0.0

    def divergence(self) -> MinibertError:
        message = f"the loss is no longer a number (NaN) at step {self.step}"
        message += f": lower {argument('lr')}, or use {argument('precision', 'fp32')}"
        if self.best_epoch:
            message += f"; the model of epoch {self.best_epoch} is the last good one"
        return MinibertError(message)


class Meter:
    """Keeps a `Progress` up to date, and shows it."""

    def __init__(self, progress: Progress, steps_per_epoch: int, epochs: int, quiet: bool, log: Path | None) -> None:
        self.progress = progress
        self.steps_per_epoch = steps_per_epoch
        self.epochs = epochs
        self.log = log
        self.speaks = not quiet and is_speaking()
        self.unread: list[Step] = []
        self.last_read = self.last_line = time.perf_counter()
        self.bar = tqdm(
            total=steps_per_epoch * epochs,
            initial=progress.step,
            disable=not (self.speaks and sys.stderr.isatty()),
            bar_format="{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}, {remaining} left{postfix}",
            leave=False,
            mininterval=0.5,
            smoothing=0.05,
        )
        self._write_log(progress.updates, "w")  # A stopped run's log may go on past its last save.

    def start_clock(self) -> None:
        self.last_read = time.perf_counter()

    def count(self, step: Step, tokens: int) -> None:
        self.unread.append(step)
        self.progress.step = step.number
        self.progress.tokens += tokens
        if time.perf_counter() - self.last_read > SECONDS_BETWEEN_READS:
            self.read_steps()
        self.bar.update()

    def read_steps(self) -> None:
        """Fetch the latest steps' losses from the device, all at once, and add them to the progress."""
        progress = self.progress
        updates = _as_updates(self.unread)
        self.unread.clear()
        progress.updates += updates
        self._write_log(updates, "a")
        for update in updates:
            progress.loss_sum += update["loss"] or 0.0
            progress.bad_steps = progress.bad_steps + 1 if update["gradient_norm"] is None else 0
            if progress.bad_steps >= MAX_BAD_STEPS:
                raise progress.divergence()
        progress.seconds += time.perf_counter() - self.last_read
        self.start_clock()
        self._show()

    def end_epoch(self, processes: Processes, has_loss_scale: bool) -> Epoch:
        self.read_steps()
        progress = self.progress
        loss = sum(processes.gather(progress.loss_sum)) / processes.count / self.steps_per_epoch
        # A short run never reaches MAX_BAD_STEPS, and yet must not end in a broken model.
        if has_loss_scale:  # The scale may take more than one short epoch to fall far enough.
            has_diverged = progress.bad_steps >= progress.step and not loss > 0
        else:
            has_diverged = progress.bad_steps >= min(2, self.steps_per_epoch)
        if has_diverged:
            raise progress.divergence()

        number = len(progress.history) + 1
        epoch = Epoch(epoch=number, loss=loss, tokens=progress.tokens, seconds=progress.seconds, dev_score=None)
        progress.loss_sum, progress.tokens, progress.seconds = 0.0, 0, 0.0
        return epoch

    def report(self, epoch: Epoch, metric: str | None, interval: tuple[float, float] | None) -> None:
        line = f"epoch {epoch['epoch']}: loss {epoch['loss']:.4f}"
        if epoch["tokens"]:  # A head that is trained alone reads none.
            line += f", {epoch['tokens'] / epoch['seconds']:,.0f} tokens/s"
        if metric and epoch["dev_score"] is not None:
            line += f", dev {metric} {epoch['dev_score']:.4f}"
            if interval:
                line += f" (95% interval {interval[0]:.4f} to {interval[1]:.4f})"
        self._say(line)

    def close(self) -> None:
        self.bar.close()

    def _show(self) -> None:
        progress = self.progress
        steps = max(1, progress.step - len(progress.history) * self.steps_per_epoch)
        epoch = f"epoch {len(progress.history) + 1}/{self.epochs}"
        figures = f"loss {progress.loss_sum / steps:.4f}, {progress.tokens / progress.seconds:,.0f} tokens/s"
        self.bar.set_description_str(epoch, refresh=False)
        self.bar.set_postfix_str(figures, refresh=False)
        if self.bar.disable and self.last_read - self.last_line > SECONDS_BETWEEN_LINES:
            self._say(f"{epoch}, update {progress.step:,}/{self.steps_per_epoch * self.epochs:,}: {figures}")

    def _say(self, line: str) -> None:
        self.last_line = time.perf_counter()
        if self.speaks:
            tqdm.write(line, file=sys.stderr)

    def _write_log(self, updates: list[Update], mode: str) -> None:
        if self.log:
            self.log.parent.mkdir(parents=True, exist_ok=True)
            with self.log.open(mode, encoding="utf-8") as file:
                file.writelines(f"{json.dumps(update)}\n" for update in updates)


def check_log(path: Path, out: Path | None, may_replace: bool) -> None:
    """Leave to replace a run is leave to write over its log, but over no other file."""
    if path.parent.resolve() == out:
        if path.suffix not in (".jsonl", ".log"):  # No file of a model is so named.
            raise MinibertError(f"a log in the model's folder must end in .jsonl or .log, unlike {path.name}")
        if not path.parent.exists():  # The run will make it.
            return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(LOG_BEGINNING)) not in (LOG_BEGINNING, b""):
                raise MinibertError(f"{path} exists, and is no log: choose another name")
    check_new_file(path, may_replace)


def _as_updates(steps: list[Step]) -> list[Update]:
    if not steps:
        return []
    on_device = torch.stack([number for step in steps for number in (step.loss, step.gradient_norm)])
    losses_and_norms = on_device.cpu().view(-1, 2).tolist()  # [steps, 2]
    return [
        {"update": step.number, "loss": _if_finite(loss), "lr": _if_finite(step.lr), "gradient_norm": _if_finite(norm)}
        for step, (loss, norm) in zip(steps, losses_and_norms, strict=True)
    ]


def _if_finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
