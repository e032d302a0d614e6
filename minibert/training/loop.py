"""The training loop: forward, backward, clip, step. Every model in minibert is trained by this function."""

import itertools
from collections.abc import Callable, Generator, Iterable, Sized
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..errors import MinibertError, check_count
from ..fast.room import accelerated
from ..fast.runtime import Runtime, in_mode
from .optimizer import choose_optimizer, loss_scaler, only_if_finite, warm_up_and_decay


class Step(NamedTuple):
    """One update. The tensors stay on the device, because reading them makes the host wait for a GPU."""

    number: int  # counted from 1
    loss: Tensor
    lr: float  # of the optimizer's first group
    gradient_norm: Tensor  # before clipping; if it is not finite, the update was skipped


class Passes(list[tuple[float, Any]]):
    """One update from several passes, each a (weight, batch): `Passes([(0.5, first_half), (0.5, second_half)])`."""


def train_steps(
    model: nn.Module,
    loss: Callable[[Any, Any], Tensor],
    batches: Iterable[Any],
    *,
    lr: float | None = None,
    steps: int | None = None,
    start: int = 0,
    optimizer: torch.optim.Optimizer | None = None,
    schedule: Callable[[int, int], float] | None = warm_up_and_decay,
    clip: float | None = 1.0,
    scaler: torch.amp.GradScaler | None = None,
    device: str | torch.device = "auto",
    precision: str = "auto",
) -> Generator[Step, None, None]:
    """Train any module in place, and yield a `Step` after each update. Nothing happens until you iterate.

    At each yield the model is in its own mode and has its own fp32 weights, so it can be scored, saved or edited.

    Parameters
    ----------
    model : moved to `device`. For several processes, wrap it in `DistributedDataParallel`.
    loss : `loss(model, batch)` gives the mean loss of one batch.
    batches : one item per update: anything that `loss` takes, or `Passes` of such things.
    lr : the peak learning rate of BERT's AdamW, 2e-5 by default. An `optimizer` of your own brings its own rates.
    steps : the number of updates that the schedule spans, and the most that are made; by default `len(batches)`.
    start : for resuming, the number of updates already made. That many batches are skipped.
    schedule : `schedule(updates_done, steps)` gives the share of the peak rate. With None, the rate is constant.
    clip : the largest norm of the whole gradient, or None.
    scaler : for resuming in fp16, the `GradScaler` whose state you keep.
    device, precision : as for `Classifier`; "auto" takes the fastest.
    """
    if steps is None and not isinstance(batches, Sized):
        raise MinibertError("the batches have no length, so the schedule has no end: give steps")
    total = len(batches) if steps is None else steps  # type: ignore[arg-type]
    check_count("steps", total)
    runtime = Runtime.choose(device, precision, training=True)
    model.to(runtime.device)
    optimizer = choose_optimizer(model, lr, optimizer)
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: schedule(start + n, total) if schedule else 1)
    scaler = scaler or loss_scaler(runtime)  # does nothing, except in fp16
    optimizer.zero_grad()

    with runtime.running(training=True):
        for number, item in enumerate(itertools.islice(batches, start, total), start + 1):
            passes, losses = item if isinstance(item, Passes) else [(1.0, item)], []
            with torch.enable_grad(), in_mode(model, training=True), accelerated(model, runtime, training=True):
                for count, (share, batch) in enumerate(passes, 1):
                    # Several processes sum their gradients once, in the last pass.
                    with getattr(model, "no_sync", nullcontext)() if count < len(passes) else nullcontext():
                        with runtime.autocast():
                            part = share * loss(model, batch).float()  # forward
                        scaler.scale(part).backward()  # backward
                    losses.append(part.detach())

            scaler.unscale_(optimizer)
            norm = nn.utils.clip_grad_norm_(weights, clip or torch.inf)  # clip
            with only_if_finite(norm, optimizer, runtime):
                scaler.step(optimizer)  # step
            scaler.update()
            optimizer.zero_grad()
            rate = float(scheduler.get_last_lr()[0])
            scheduler.step()
            yield Step(number, torch.stack(losses).sum(), rate, norm)
