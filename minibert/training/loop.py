"""The training loop: forward, backward, clip, step. Every model in minibert is trained by this function."""

import itertools
from collections.abc import Callable, Generator, Iterable, Sized
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..errors import MinibertError, check_count, check_positive
from ..fast.acceleration import accelerated
from ..runtime import Runtime, in_mode
from .optimizer import choose_optimizer, loss_scaler, only_if_finite, scheduled, warm_up_and_decay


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
    schedule : `schedule(updates_done, steps)` gives the share of the peak rate. With None, the rates are left alone.
    clip : the largest norm of the whole gradient, or None.
    scaler : for resuming in fp16, the `GradScaler` whose state you keep.
    device, precision : as for `Classifier`; "auto" takes the fastest.
    """
    steps = _checked_steps(model, batches, steps, start, clip)
    runtime = Runtime.choose(device, precision, training=True)
    model.to(runtime.device)
    optimizer = choose_optimizer(model, lr, optimizer)
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    scaler = scaler or loss_scaler(runtime)  # does nothing, except in fp16
    optimizer.zero_grad()

    with runtime.running(), scheduled(optimizer, schedule, start, steps) as scheduler:
        for number, item in enumerate(itertools.islice(batches, start, steps), start + 1):
            passes = item if isinstance(item, Passes) else [(1.0, item)]
            losses = []
            # `accelerated` swaps in faster kernels for the same sums. The loop works as well without it.
            with torch.enable_grad(), in_mode(model, training=True), accelerated(model, runtime, training=True):
                for count, (share, batch) in enumerate(passes, 1):
                    with _summing_across_processes(model, count == len(passes)):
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
            rate = float(optimizer.param_groups[0]["lr"])
            if scheduler:
                scheduler.step()
            yield Step(number, torch.stack(losses).sum(), rate, norm)


def _summing_across_processes(model: nn.Module, is_last_pass: bool) -> AbstractContextManager:
    """DistributedDataParallel would sum the gradients after every pass, and once per update is enough."""
    return nullcontext() if is_last_pass else getattr(model, "no_sync", nullcontext)()


def _checked_steps(model: object, batches: Iterable[Any], steps: int | None, start: int, clip: float | None) -> int:
    if not isinstance(model, nn.Module):
        raise MinibertError(f"the model must be an nn.Module, such as bert.network, and not a {type(model).__name__}")
    if steps is None:
        if not isinstance(batches, Sized):
            raise MinibertError("the batches have no length, so the schedule has no end: give steps")
        steps = len(batches)
    check_count("steps", steps)
    check_count("start", start, 0)
    if start > steps:
        raise MinibertError(f"start is {start}, past the last of {steps} steps: give all the batches, from the first")
    if clip is not None:
        check_positive("clip", clip)
    return steps
