"""Run a model over many texts: sorted by length, in batches, answered in the order given."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from .fast.acceleration import Hints, accelerated
from .model.batch import Batch, send
from .model.heads import Model
from .runtime import Runtime, advice_on_memory, evaluating
from .text.sequences import Tokens

SORT_WINDOW = 4096  # documents sorted at a time, which bounds memory
BATCH_SIZE = 512  # the most documents in a batch, however short they are
FP32_CPU_TOKENS = 1024  # With more, glibc gives a layer's temporaries back to the system, and the next faults them in.

AnyModel = TypeVar("AnyModel", bound=Model)
Item = TypeVar("Item")
Document = Sequence[Tokens]  # one sequence, or a long text's windows
Forward = Callable[[AnyModel, Batch, Tensor], Tensor]  # (model, batch, window table) to [documents, width]


def pack(documents: Sequence[Document], device: torch.device) -> tuple[Batch, Tensor]:
    """The documents as one batch, and a table [documents, windows] of each one's sequences."""
    batch = Batch.pack([tokens for document in documents for tokens in document])
    counts = np.array([len(document) for document in documents])[:, None]  # [documents, 1]
    firsts = counts.cumsum(axis=0) - counts
    # A document with fewer windows than another repeats its last, which changes no maximum over them.
    windows = firsts + np.minimum(np.arange(counts.max()), counts - 1)
    return batch.to(device), send(torch.from_numpy(windows), device)


@contextmanager
def predicting(model: AnyModel, runtime: Runtime, hints: Hints | None = None) -> Iterator[AnyModel]:
    """Yields the model, sped up, with no dropout and no gradients, whatever the caller has set."""
    with (
        evaluating(model, gradients=False),
        advice_on_memory(),
        runtime.running(),
        accelerated(model, runtime, training=False, hints=hints) as fast,
    ):
        yield fast


def run_batched(
    model: AnyModel, runtime: Runtime, hints: Hints | None, documents: Iterable[Document], forward: Forward[AnyModel]
) -> np.ndarray:
    """[documents, width], or an empty array if there are none."""
    chunks = _run_sorted(model, runtime, hints, documents, forward)
    if not chunks:
        return np.zeros(0, dtype=np.float32)
    return np.concatenate([chunk.outputs[chunk.places] for chunk in chunks])


def run_by_token(model: Model, runtime: Runtime, hints: Hints | None, sequences: Iterable[Tokens]) -> list[np.ndarray]:
    """For each sequence, the model's outputs [length, width]."""
    documents = ([tokens] for tokens in sequences)
    results = []
    for chunk in _run_sorted(model, runtime, hints, documents, lambda fast, batch, _: fast(batch)):
        by_sequence = np.split(chunk.outputs, np.cumsum(chunk.lengths)[:-1])
        results += [by_sequence[place] for place in chunk.places]
    return results


def in_batches(items: Iterable[Item], runtime: Runtime, length: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Consecutive items, as many at a time as suit the device. `length` counts an item's tokens."""
    batch_tokens = runtime.tokens_per_pass
    if runtime.is_cpu and runtime.dtype == torch.float32:
        batch_tokens = min(batch_tokens, FP32_CPU_TOKENS)
    return groups(items, BATCH_SIZE, batch_tokens, length)


class _SortedChunk(NamedTuple):
    """A few thousand documents that were run shortest first."""

    outputs: np.ndarray  # in the order in which they were run
    lengths: list[int]  # in that order too
    places: np.ndarray  # for each document as it was given, its place in that order


def _run_sorted(
    model: AnyModel, runtime: Runtime, hints: Hints | None, documents: Iterable[Document], forward: Forward[AnyModel]
) -> list[_SortedChunk]:
    chunks = []
    with predicting(model, runtime, hints) as fast:
        for chunk in groups(documents, SORT_WINDOW, SORT_WINDOW * 512, _length):
            lengths = [_length(document) for document in chunk]
            order = np.argsort(lengths, kind="stable")
            batches = in_batches([chunk[index] for index in order], runtime, _length)
            outputs = torch.cat([forward(fast, *pack(batch, runtime.device)) for batch in batches])
            chunks.append(_SortedChunk(outputs.float().cpu().numpy(), sorted(lengths), np.argsort(order)))
    return chunks


def _length(document: Document) -> int:
    return sum(len(tokens.ids) for tokens in document)


def groups(
    items: Iterable[Item], max_items: int, max_tokens: int, length: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Consecutive items in groups within both limits. One that has too many tokens by itself is a group."""
    group: list[Item] = []
    tokens = 0
    for item in items:
        size = length(item)
        is_full = len(group) == max_items or tokens + size > max_tokens
        is_lopsided = len(group) * size > 8 * max_tokens  # A kernel that pads would make them all this long.
        if group and (is_full or is_lopsided):
            yield group
            group = []
            tokens = 0
        group.append(item)
        tokens += size
    if group:
        yield group
