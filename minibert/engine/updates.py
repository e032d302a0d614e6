"""One update of the weights from one batch of examples: forward, backward, step."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ..model.batch import Batch
from ..model.heads import Model
from . import distributed
from .batches import move, pack, pack_for_graph
from .graphs import Graphs, Inputs, can_compile
from .optimizer import Optimizer
from .runtime import Runtime
from .task import Example, Recipe, Task
from .working_copy import UsedRows, for_training, wrap_layers

STEPS_TO_REPAY_COMPILING = 20_000


class Objective(nn.Module):
    """A model and its loss as one module, which is what DistributedDataParallel wraps."""

    def __init__(self, model: Model, task: Task) -> None:
        super().__init__()
        self.model, self.task = model, task

    def forward(self, batch: Batch, targets: list[Tensor]) -> Tensor:
        return self.task.loss(self.model, batch, targets)


class Updater:
    def __init__(self, model: Model, task: Task, recipe: Recipe, runtime: Runtime, steps: int) -> None:
        self.model, self.task, self.recipe, self.runtime = model, task, recipe, runtime
        self.rank, self.processes = distributed.join(runtime)
        self.working = for_training(model, runtime, task.used_ids)
        self.optimizer = Optimizer(model, self.working, runtime, recipe.lr, recipe.head_lr)
        self.loss_sum = torch.zeros((), device=runtime.device)  # read seldom, because reading waits for the GPU

        wanted = steps >= STEPS_TO_REPAY_COMPILING if recipe.compile is None else recipe.compile
        compiled = runtime.is_cuda and wanted and can_compile(runtime.device)
        wrap_layers(self.working, compiled=compiled, checkpointed=recipe.gradient_checkpointing)
        self.objective: nn.Module = Objective(self.working, task)
        if self.processes > 1:
            self.objective = nn.parallel.DistributedDataParallel(self.objective)
        # Checkpointing reads the generator's state, which cannot be recorded; and it is for runs that launches
        # do not limit.
        can_record = runtime.is_cuda and self.processes == 1 and not recipe.gradient_checkpointing
        self.graphs = Graphs(runtime.device) if can_record and recipe.compile is not False else None

    def update(self, examples: list[Example], rate: float) -> None:
        """`examples` is the whole batch, the same in every process. `rate` is a share of the peak learning rate."""
        self.optimizer.set_rate(rate)
        # A process with nothing to do must still take part in the pass, so it runs one example at no weight.
        passes = [
            self._inputs(part, 1 / len(examples)) if part else self._inputs(examples[:1], 0.0)
            for part in self._split(examples)
        ]
        if self.graphs and len(passes) == 1:
            self.graphs(self._whole_step, passes[0])
            return
        for inputs in passes:
            self._backward([move(value, self.runtime.device) for value in inputs])
        self.optimizer.step()

    def sync(self) -> None:
        """Bring the plain model up to date. All but its word embeddings are the optimizer's master weights already."""
        words: Any = self.working.encoder.embeddings.word
        if isinstance(words, UsedRows):
            self.model.encoder.embeddings.word.weight.detach().copy_(words.whole_table(self.optimizer.decay))

    def _split(self, examples: list[Example]) -> list[list[Example]]:
        """This process's share, as passes that fit in memory. Every process makes as many, even if one is empty."""
        examples = sorted(examples, key=lambda example: -example.length)  # attention groups similar neighbours
        tokens = sum(example.length for example in examples)
        passes = max(self.recipe.accumulate, math.ceil(tokens / self.processes / self.runtime.tokens_per_pass))
        parts = min(passes, math.ceil(len(examples) / self.processes)) * self.processes
        return [examples[part::parts] for part in range(self.rank, parts, self.processes)]

    def _inputs(self, examples: list[Example], weight: float) -> Inputs:
        sequences = [tokens for example in examples for tokens in example.sequences]
        positions = self.model.config.max_positions
        batch = pack_for_graph(sequences, positions) if self.graphs else pack(sequences, min(16, positions))
        return [batch, torch.tensor(weight), *self.task.targets(examples)]

    def _backward(self, inputs: Inputs) -> None:
        batch, weight, *targets = inputs
        with self.runtime.autocast():
            loss = self.objective(batch, targets) * weight  # this pass's part of the whole batch's mean
        self.loss_sum += loss.detach().nan_to_num(0.0, 0.0, 0.0)  # the optimizer counts the steps that are not finite
        (loss * (self.optimizer.loss_scale * self.processes)).backward()  # DDP divides by the number of processes
        self.optimizer.collect()

    def _whole_step(self, inputs: Inputs) -> None:
        self._backward(inputs)
        self.optimizer.step()
