"""BERT's optimizer and schedule, and what keeps an overflow out of the weights."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from ..errors import MinibertError, check_positive
from ..runtime import Runtime

LR = 2e-5
WEIGHT_DECAY = 0.01
WARM_UP = 0.1


def adamw(model: nn.Module, lr: float, own_rates: Mapping[nn.Module, float] | None = None) -> torch.optim.AdamW:
    """AdamW with Google's settings. `own_rates` gives some parts of the model another rate than `lr`."""
    rates = {weight: rate for part, rate in (own_rates or {}).items() for weight in part.parameters()}
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for weight in model.parameters():  # a frozen one gets no gradient, and so is passed over
        decay = WEIGHT_DECAY if weight.dim() > 1 else 0.0  # biases and LayerNorm do not decay
        groups.setdefault((rates.get(weight, lr), decay), []).append(weight)
    settings = [{"params": weights, "lr": rate, "weight_decay": decay} for (rate, decay), weights in groups.items()]
    return torch.optim.AdamW(settings, betas=(0.9, 0.999), eps=1e-6, fused=True)


def choose_optimizer(model: nn.Module, lr: float | None, given: torch.optim.Optimizer | None) -> torch.optim.Optimizer:
    if given is None:
        lr = LR if lr is None else lr
        check_positive("lr", lr)
        return adamw(model, lr)
    _check_optimizer(given, model)
    first_group = given.param_groups[0]
    peak = first_group.get("initial_lr", first_group["lr"])
    if lr not in (None, peak):
        raise MinibertError(f"lr is {lr}, but the optimizer's rate is {peak}: set the rate in the optimizer alone")
    return given


def _check_optimizer(optimizer: torch.optim.Optimizer, model: nn.Module) -> None:
    name = type(optimizer).__name__
    remedy = "use another optimizer, such as torch.optim.AdamW"
    if isinstance(optimizer, torch.optim.LBFGS):
        raise MinibertError(f"{name} computes the loss many times for a step, and this loop does so once: {remedy}")
    if isinstance(optimizer, torch.optim.SparseAdam):
        raise MinibertError(f"{name} takes only sparse gradients, and this loop clips dense ones: {remedy}")
    held = {weight for group in optimizer.param_groups for weight in group["params"]}
    own = held.intersection(model.parameters())
    if not own:
        raise MinibertError(
            "the optimizer holds none of the model's weights, so the model would learn nothing: "
            "make it from this model's parameters(), with all that is to be trained inside the model"
        )
    if not any(weight.requires_grad for weight in held):
        raise MinibertError("all the optimizer's weights are frozen: call requires_grad_() on those to be trained")


def warm_up_and_decay(done: int, steps: int) -> float:
    """The share of the peak learning rate after `done` updates: up over the first tenth, then down to zero."""
    warm_up = max(1, round(WARM_UP * steps))
    if done < warm_up:
        return (done + 1) / warm_up
    return (steps - done) / (steps - warm_up + 1)


@contextmanager
def scheduled(
    optimizer: torch.optim.Optimizer, schedule: Callable[[int, int], float] | None, start: int, steps: int
) -> Iterator[LambdaLR | None]:
    """Afterwards the optimizer has its peak rates again, for the user to change or to train on with."""
    if schedule is None:
        yield None
        return
    try:
        yield LambdaLR(optimizer, lambda done: schedule(start + done, steps))
    finally:
        for group in optimizer.param_groups:
            group["lr"] = group.pop("initial_lr", group["lr"])


def loss_scaler(runtime: Runtime) -> torch.amp.GradScaler:
    """Small gradients would round to zero in fp16. The scale starts low enough that a short run skips few steps."""
    return torch.amp.GradScaler(runtime.device.type, init_scale=2.0**14, enabled=runtime.dtype == torch.float16)


@contextmanager
def only_if_finite(norm: Tensor, optimizer: torch.optim.Optimizer, runtime: Runtime) -> Iterator[None]:
    """Inside, the optimizer's step does nothing if the gradient is not finite. `GradScaler` does this for fp16 only."""
    if runtime.is_cuda_like and optimizer.defaults.get("fused"):
        # This is how the scaler tells a fused optimizer: on the device, so that the host need not wait.
        vars(optimizer)["found_inf"] = (~norm.isfinite()).float()
    elif not norm.isfinite():
        optimizer.zero_grad()
    try:
        yield
    finally:
        vars(optimizer).pop("found_inf", None)
