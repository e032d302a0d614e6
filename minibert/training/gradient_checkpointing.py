"""Gradient checkpointing: keep only a layer's input, and run the layer again during the backward pass.

A model that reads more tokens than BERT gets it unasked, for just as much of a pass as would not fit in memory.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..fast.known import Inert, addition, replaced
from ..model.batch import Batch
from ..model.config import Config
from ..model.encoder import Encoder
from ..model.heads import Model
from ..runtime import Runtime

KEPT_BYTES = 4e9  # of a pass's values, for its backward pass
KEPT_VECTORS = 17  # of the hidden size, that a layer keeps for each token
MAX_TOKENS = 32768  # With more, as in the windows of a book, even the layers' inputs are too much to keep.


@contextmanager
def gradient_checkpointing(network: nn.Module, runtime: Runtime, *, enabled: bool) -> Iterator[None]:
    with ExitStack() as undo:

        def wrap_forward(module: nn.Module, function: Callable[..., Tensor], *arguments: object) -> None:
            wrapper = functools.partial if addition(module) else Inert  # What a user has added must still show.
            undo.enter_context(replaced(module, "forward", wrapper(function, module.forward, runtime, *arguments)))

        for part in network.modules():
            reads_long_texts = isinstance(part, Model) and part.config.max_positions > Config.max_positions
            if reads_long_texts:
                wrap_forward(part.get_submodule("encoder"), _by_sequence_if_large)
            if enabled and isinstance(part, Encoder):
                for layer in part.layers:
                    wrap_forward(layer, _recomputed)
            if reads_long_texts and not enabled:
                # The top layers are the ones to keep their values, since the backward pass frees those first.
                # The nth from the top keeps them if it and all those above it fit together.
                layers = list(part.get_submodule("encoder.layers").children())
                for count, layer in enumerate(reversed(layers), start=1):
                    wrap_forward(layer, _recomputed_beyond, KEPT_BYTES / count)
        yield


def _recomputed_beyond(forward: Callable[..., Tensor], runtime: Runtime, limit: float, *inputs: Tensor) -> Tensor:
    """A layer's output, for which it keeps at most `limit` bytes."""
    x, *_ = inputs  # [tokens, hidden]
    kept_bytes = KEPT_VECTORS * x.numel() * runtime.dtype.itemsize
    return _recomputed(forward, runtime, *inputs) if kept_bytes > limit else forward(*inputs)


def _by_sequence_if_large(
    forward: Callable[..., Tensor], runtime: Runtime, batch: Batch, rows: Tensor | None = None
) -> Tensor:
    """The encoder's output. Of a very large batch it keeps nothing else, and runs each sequence again in turn."""
    if len(batch.ids) <= MAX_TOKENS:
        return forward(batch, rows)
    outputs = []
    end = 0
    for index, length in enumerate(batch.lengths):
        start, end = end, end + length
        ids, segments, positions = batch.ids[start:end], batch.segments[start:end], batch.positions[start:end]
        offsets = batch.offsets[index : index + 2] - start
        alone = Batch(ids, segments, positions, torch.zeros_like(ids), offsets, (length,), length)
        outputs.append(_recomputed(forward, runtime, alone))
    x = torch.cat(outputs)  # [tokens, hidden]
    return x if rows is None else x[rows]


def _recomputed(forward: Callable[..., Tensor], runtime: Runtime, *inputs: object) -> Tensor:
    if runtime.is_cpu or runtime.is_cuda_like:
        return checkpoint(forward, *inputs, use_reentrant=False)
    # PyTorch does not rewind Apple's generator, so the second run would draw other dropout than the first.
    state = torch.get_device_module(runtime.device).get_rng_state(runtime.device)
    first_run, second_run = nullcontext(), _rewound(runtime.device, state)
    return checkpoint(forward, *inputs, use_reentrant=False, context_fn=lambda: (first_run, second_run))


@contextmanager
def _rewound(device: torch.device, state: Tensor) -> Iterator[None]:
    with torch.random.fork_rng([device], device_type=device.type):
        torch.get_device_module(device).set_rng_state(state, device)
        yield
