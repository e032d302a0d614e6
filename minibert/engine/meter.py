"""Watches a run: the progress bar, each epoch's totals, and a loss that is no longer a number."""

import time
from typing import Any

from tqdm import tqdm

from ..errors import MinibertError, is_first_process
from . import distributed
from .resume import Progress
from .updates import Updater

MAX_BAD_STEPS = 20  # in a row; fp16 overflows a few times while its loss scale settles
SECONDS_BETWEEN_LOOKS = 1.0  # looking at the loss makes the host wait for the GPU


class Meter:
    def __init__(self, updater: Updater, progress: Progress, epoch_steps: int, epochs: int, quiet: bool) -> None:
        self.updater, self.progress, self.epoch_steps, self.epochs = updater, progress, epoch_steps, epochs
        self.bar = tqdm(
            total=epoch_steps * epochs,
            initial=progress.step,
            disable=quiet or not is_first_process(),
            bar_format="{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}, {remaining} left{postfix}",
            leave=False,
            smoothing=0.05,
        )
        # A log file keeps every redraw.
        self.bar.mininterval = 0.5 if not self.bar.disable and self.bar.fp.isatty() else 30
        self.looked = time.perf_counter()

    def count(self, tokens: int) -> None:
        self.progress.step += 1
        self.progress.tokens += tokens
        if time.perf_counter() - self.looked > SECONDS_BETWEEN_LOOKS:
            self.look()
        self.bar.update()

    def look(self) -> None:
        progress, updater = self.progress, self.updater
        self._refuse_bad_steps(MAX_BAD_STEPS)
        progress.loss_sum += float(updater.loss_sum)
        updater.loss_sum.zero_()
        progress.seconds += time.perf_counter() - self.looked
        self.looked = time.perf_counter()
        steps = max(1, progress.step - len(progress.history) * self.epoch_steps)
        loss = progress.loss_sum * updater.processes / steps
        self.bar.set_description_str(f"epoch {len(progress.history) + 1}/{self.epochs}", refresh=False)
        self.bar.set_postfix_str(f"loss {loss:.4f}, {progress.tokens / progress.seconds:,.0f} tokens/s", refresh=False)

    def end_epoch(self) -> dict[str, Any]:
        self.look()
        # A short run never reaches the usual limit, and must not end in a broken model.
        is_scaled = self.updater.optimizer.loss_scale > 1
        self._refuse_bad_steps(self.progress.step if is_scaled else min(2, self.epoch_steps))
        progress = self.progress
        loss = sum(distributed.gather(progress.loss_sum, self.updater.processes)) / self.epoch_steps
        totals = {"epoch": len(progress.history) + 1, "loss": loss, "tokens": progress.tokens}
        totals["seconds"] = progress.seconds
        progress.loss_sum, progress.tokens, progress.seconds = 0.0, 0, 0.0
        return totals

    def report(self, epoch: dict[str, Any], score_name: str) -> None:
        line = f"epoch {epoch['epoch']}: loss {epoch['loss']:.4f}, {epoch['tokens'] / epoch['seconds']:,.0f} tokens/s"
        if not self.bar.disable:
            score = "" if epoch["dev_score"] is None else f", dev {score_name} {epoch['dev_score']:.4f}"
            self.bar.write(line + score, file=self.bar.fp)

    def restart_clock(self) -> None:
        self.looked = time.perf_counter()

    def _refuse_bad_steps(self, limit: int) -> None:
        if self.updater.optimizer.bad_steps >= limit:
            raise not_finite(self.progress)


def not_finite(progress: Progress) -> MinibertError:
    kept = f"; the model of epoch {progress.best_epoch} is the last good one" if progress.best_epoch else ""
    return MinibertError(
        f"the loss is no longer a number (NaN) at step {progress.step}: lower --lr, or use --precision fp32{kept}"
    )
