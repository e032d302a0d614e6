"""AdamW with BERT's settings, on fp32 master weights, from the gradients of a working copy.

Clipping, fp16's loss scaling and the skipping of a step that is not finite all happen on the device, so that the
host never waits for a GPU and a CUDA graph can record the whole update.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from .runtime import Runtime

BETAS = (0.9, 0.999)
EPSILON = 1e-6
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0
WARM_UP = 0.1
LOSS_SCALE_INTERVAL = 1000  # good steps after which fp16's loss scale doubles


def schedule(step: int, steps: int) -> float:
    """The share of the peak learning rate at a step counted from 0: up over the first tenth, then down to zero."""
    warm_up = max(1, round(WARM_UP * steps))
    return (step + 1) / warm_up if step < warm_up else (steps - step) / (steps - warm_up + 1)


@dataclass
class Weight:
    working: Tensor  # what the forward pass uses
    master: Tensor  # the same tensor, unless the working one is in half precision
    mean: Tensor  # Adam's running mean of the gradient,
    square: Tensor  # and of its square
    steps: Tensor
    gradient: Tensor | None = None
    wide_gradient: Tensor | None = None  # room for a half-precision weight's gradient in fp32


class Optimizer:
    def __init__(self, model: nn.Module, working: nn.Module, runtime: Runtime, lr: float, head_lr: float) -> None:
        self.runtime = runtime
        self.peaks = (lr, head_lr)
        self.rates = (self._scalar(0), self._scalar(0))  # tensors, which a recorded graph reads afresh
        self.loss_scale = self._scalar(2**14 if runtime.dtype == torch.float16 else 1)
        self.good_steps = self._scalar(0)  # in a row
        self.bad_steps = self._scalar(0)  # in a row
        self.decay = torch.ones((), dtype=torch.float64)  # what weight decay alone has left of a weight

        self.weights: list[Weight] = []
        groups: dict[tuple[bool, bool, int], list[Weight]] = {}
        for name, parameter in working.named_parameters():
            if not parameter.requires_grad:
                continue
            master = (parameter if parameter.dtype == torch.float32 else model.get_parameter(name)).detach()
            weight = Weight(parameter, master, torch.zeros_like(master), torch.zeros_like(master), self._scalar(0))
            self.weights.append(weight)
            # A GPU wants few large launches. A CPU wants one matrix at a time, finished while it is in the cache.
            alone = len(self.weights) if runtime.is_cpu and master.numel() > 2**18 else 0
            decays = master.dim() > 1  # biases and LayerNorm do not
            groups.setdefault((name.startswith("classifier."), decays, alone), []).append(weight)
        self.groups = groups

        # Groups are updated one after another, so they can all widen their gradients into the same memory.
        halves = [[weight for weight in group if weight.working.dtype != torch.float32] for group in groups.values()]
        sizes = [[weight.master.numel() for weight in group] for group in halves]
        room = torch.empty(max(map(sum, sizes)), device=runtime.device)
        for group, numbers in zip(halves, sizes, strict=True):
            for weight, part in zip(group, room[: sum(numbers)].split(numbers), strict=False):
                weight.wide_gradient = part.view_as(weight.master)

    def set_rate(self, share: float) -> None:
        for rate, peak in zip(self.rates, self.peaks, strict=True):
            rate.fill_(peak * share)

    def collect(self) -> None:
        """Take over the gradients of one backward pass. Those of several passes are summed in fp32."""
        for weight in self.weights:
            new, weight.working.grad = weight.working.grad, None
            assert new is not None, "a weight that the loss does not use must be frozen"
            weight.gradient = new if weight.gradient is None else weight.gradient.float().add_(new)

    @torch.no_grad()
    def step(self) -> None:
        norm = self._gradient_norm() / self.loss_scale
        is_bad = (~norm.isfinite()).float()
        divisor = self.loss_scale * ((norm + 1e-6) / MAX_GRADIENT_NORM).clamp(min=1)  # unscales and clips
        if self.runtime.is_cuda or not is_bad:
            for (is_head, decays, _), group in self.groups.items():
                self._update(group, self.rates[is_head], WEIGHT_DECAY if decays else 0.0, divisor, is_bad)
            if self.runtime.is_cpu:
                self.decay *= 1 - WEIGHT_DECAY * self.rates[0].double()
        for weight in self.weights:
            weight.gradient = None

        self.bad_steps.add_(1).mul_(is_bad)
        self.good_steps.add_(1).mul_(1 - is_bad)
        if self.runtime.dtype == torch.float16:  # halve the scale after an overflow, and double it after a calm
            self.loss_scale.mul_(torch.where(is_bad > 0, 0.5, 1.0 + (self.good_steps % LOSS_SCALE_INTERVAL == 0)))

    def state(self) -> dict[str, Tensor]:
        """Every tensor that changes during training, by a name that is the same in every run."""
        state = {name: getattr(self, name) for name in ("loss_scale", "good_steps", "bad_steps", "decay")}
        for index, weight in enumerate(self.weights):
            state.update({f"{name}.{index}": getattr(weight, name) for name in ("master", "mean", "square", "steps")})
        return state

    @torch.no_grad()
    def load_state(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(saved[name])
        for weight in self.weights:
            weight.working.copy_(weight.master)

    def _gradient_norm(self) -> Tensor:
        by_dtype: dict[torch.dtype, list[Tensor]] = {}  # the fast kernel takes one dtype at a time
        for weight in self.weights:
            assert weight.gradient is not None
            by_dtype.setdefault(weight.gradient.dtype, []).append(weight.gradient)
        norms = [norm for same in by_dtype.values() for norm in torch._foreach_norm(same, 2, dtype=torch.float32)]
        return torch.stack(norms).norm()

    def _update(self, group: list[Weight], rate: Tensor, decay: float, divisor: Tensor, is_bad: Tensor) -> None:
        halves = [weight for weight in group if weight.wide_gradient is not None]
        if halves:
            torch._foreach_copy_(_each(halves, "wide_gradient"), _each(halves, "gradient"))
        gradients: list[Any] = [each.gradient if each.wide_gradient is None else each.wide_gradient for each in group]
        if not self.runtime.is_cuda:
            torch._foreach_div_(gradients, float(divisor))
        adamw(
            _each(group, "master"),
            gradients,
            _each(group, "mean"),
            _each(group, "square"),
            [],
            _each(group, "steps"),
            fused=True,
            grad_scale=divisor if self.runtime.is_cuda else None,
            found_inf=is_bad if self.runtime.is_cuda else None,
            lr=rate if self.runtime.is_cuda else float(rate),
            beta1=BETAS[0],
            beta2=BETAS[1],
            eps=EPSILON,
            weight_decay=decay,
            amsgrad=False,
            maximize=False,
        )
        if halves:
            torch._foreach_copy_(_each(halves, "working"), _each(halves, "master"))

    def _scalar(self, value: float) -> Tensor:
        return torch.tensor(float(value), device=self.runtime.device)


def _each(weights: list[Weight], name: str) -> list[Tensor]:
    return [getattr(weight, name) for weight in weights]
