"""Watches a run: its progress, each epoch's totals, and a loss that is no longer a number."""

import math
import sys
import time
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ..errors import MinibertError, argument, is_speaking
from .log import write_log
from .loop import Step
from .processes import Processes
from .resume import Progress

MAX_BAD_STEPS = 20  # in a row; fp16 overflows a few times while its loss scale settles
SECONDS_BETWEEN_LOOKS = 1.0  # looking at the loss makes the host wait for the GPU
SECONDS_BETWEEN_LINES = 30  # in a log, which would keep every redraw of a bar


class Meter:
    def __init__(self, progress: Progress, epoch_steps: int, epochs: int, quiet: bool, log: Path | None) -> None:
        self.progress, self.epoch_steps, self.epochs = progress, epoch_steps, epochs
        self.unread: list[Step] = []
        self.log = log
        if log:  # a stopped run's may go on past its last save
            write_log(log, progress.updates, "w")
        self.speaks = not quiet and is_speaking()
        self.bar = tqdm(
            total=epoch_steps * epochs,
            initial=progress.step,
            disable=not (self.speaks and sys.stderr.isatty()),
            bar_format="{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}, {remaining} left{postfix}",
            leave=False,
            mininterval=0.5,
            smoothing=0.05,
        )
        self.looked = self.spoke = time.perf_counter()

    def count(self, step: Step, tokens: int) -> None:
        self.unread.append(step)
        self.progress.step = step.number
        self.progress.tokens += tokens
        if time.perf_counter() - self.looked > SECONDS_BETWEEN_LOOKS:
            self.look()
        self.bar.update()

    def look(self) -> None:
        progress = self.progress
        numbers = [number for step in self.unread for number in (step.loss, step.gradient_norm)]
        read = torch.stack(numbers).cpu().view(-1, 2) if numbers else torch.zeros(0, 2)  # [steps, (loss, norm)]
        updates = [_entry(step, *numbers) for step, numbers in zip(self.unread, read.tolist(), strict=True)]
        progress.updates += updates
        if self.log:
            write_log(self.log, updates, "a")
        self.unread.clear()
        progress.loss_sum += float(read[:, 0].double().nan_to_num(0.0, 0.0, 0.0).sum())
        for is_good in read[:, 1].isfinite().tolist():
            progress.bad_steps = 0 if is_good else progress.bad_steps + 1
            if progress.bad_steps >= MAX_BAD_STEPS:
                raise not_finite(progress)
        progress.seconds += time.perf_counter() - self.looked
        self.restart_clock()
        self._show()

    def end_epoch(self, processes: Processes, is_scaled: bool) -> dict[str, Any]:
        self.look()
        progress = self.progress
        loss = sum(processes.gather(progress.loss_sum)) / processes.count / self.epoch_steps  # of the finite losses
        # A short run never reaches the usual limit, and must not end in a broken model.
        is_settling = is_scaled and loss > 0  # fp16's scale may take more than one short epoch to fall far enough
        if progress.bad_steps >= (progress.step if is_scaled else min(2, self.epoch_steps)) and not is_settling:
            raise not_finite(progress)
        totals = {"loss": loss, "tokens": progress.tokens, "seconds": progress.seconds}
        progress.loss_sum, progress.tokens, progress.seconds = 0.0, 0, 0.0
        return {"epoch": len(progress.history) + 1, **totals}

    def report(self, epoch: dict[str, Any], metric: str) -> None:
        line = f"epoch {epoch['epoch']}: loss {epoch['loss']:.4f}, {epoch['tokens'] / epoch['seconds']:,.0f} tokens/s"
        self._say(line if epoch["dev_score"] is None else f"{line}, dev {metric} {epoch['dev_score']:.4f}")

    def restart_clock(self) -> None:
        self.looked = time.perf_counter()

    def _show(self) -> None:
        progress = self.progress
        steps = max(1, progress.step - len(progress.history) * self.epoch_steps)
        epoch = f"epoch {len(progress.history) + 1}/{self.epochs}"
        state = f"loss {progress.loss_sum / steps:.4f}, {progress.tokens / progress.seconds:,.0f} tokens/s"
        self.bar.set_description_str(epoch, refresh=False)
        self.bar.set_postfix_str(state, refresh=False)
        if self.bar.disable and self.looked - self.spoke > SECONDS_BETWEEN_LINES:
            self._say(f"{epoch}, update {progress.step:,}/{self.epoch_steps * self.epochs:,}: {state}")

    def _say(self, line: str) -> None:
        self.spoke = time.perf_counter()
        if self.speaks:
            tqdm.write(line, file=sys.stderr)


def _entry(step: Step, loss: float, norm: float) -> dict[str, Any]:
    numbers = {"loss": loss, "lr": step.lr, "gradient_norm": norm}
    return {"update": step.number} | {name: x if math.isfinite(x) else None for name, x in numbers.items()}


def not_finite(progress: Progress) -> MinibertError:
    kept = f"; the model of epoch {progress.best_epoch} is the last good one" if progress.best_epoch else ""
    remedy = f"lower {argument('lr')}, or use {argument('precision', 'fp32')}"
    return MinibertError(f"the loss is no longer a number (NaN) at step {progress.step}: {remedy}{kept}")
