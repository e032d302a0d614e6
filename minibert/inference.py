"""Run a model over many texts: sorted by length, in batches, answered in the order given."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .fast.acceleration import Hints, accelerated
from .fast.known import under_study
from .model.batch import Batch, send
from .model.heads import Model
from .runtime import Runtime, advice_on_memory, evaluating
from .text.sequences import Tokens

SORT_WINDOW = 4096  # documents sorted at a time, which bounds memory
Document = Sequence[Tokens]  # one sequence, or a long text's windows
Forward = Callable[[Any, Batch, Tensor], Tensor]  # (model, batch, window table) to [documents, width]


def pack(documents: Sequence[Document], device: torch.device) -> tuple[Batch, Tensor]:
    """The documents as one batch, and a table [documents, windows] of each one's sequences."""
    counts = np.array([len(document) for document in documents])[:, None]
    firsts = counts.cumsum(axis=0) - counts
    windows = firsts + np.minimum(np.arange(counts.max()), counts - 1)  # the last is repeated, which no maximum sees
    batch = Batch.pack([tokens for document in documents for tokens in document])
    return batch.to(device), send(torch.from_numpy(windows), device)


@contextmanager
def predicting(model: Model, runtime: Runtime, hints: Hints | None = None) -> Iterator[Any]:
    """Yields the model, sped up, with no dropout and no gradients, whatever the caller has set."""
    with (
        evaluating(model, gradients=False),
        advice_on_memory(),
        runtime.running(training=False),
        accelerated(model, runtime, training=False, hints=hints) as fast,
    ):
        yield fast


def run_batched(
    model: Model, runtime: Runtime, hints: Hints | None, documents: Iterable[Document], forward: Forward
) -> np.ndarray:
    """[documents, width], or an empty array if there are none."""
    windows = _sorted_runs(model, runtime, hints, documents, forward)
    results = [outputs[np.argsort(order)] for outputs, order, _ in windows]
    return np.concatenate(results) if results else np.zeros(0, dtype=np.float32)


def run_by_token(model: Model, runtime: Runtime, hints: Hints | None, sequences: Iterable[Tokens]) -> list[np.ndarray]:
    """For each sequence, the model's outputs [length, width]."""
    documents, results = ([tokens] for tokens in sequences), []
    for outputs, order, lengths in _sorted_runs(model, runtime, hints, documents, lambda fast, batch, _: fast(batch)):
        parts = np.split(outputs, np.cumsum(lengths)[:-1])
        results += [parts[place] for place in np.argsort(order)]
    return results


def _sorted_runs(
    model: Model, runtime: Runtime, hints: Hints | None, documents: Iterable[Document], forward: Forward
) -> list[tuple[np.ndarray, list[int], list[int]]]:
    """For each few thousand documents, shortest first: their outputs, their places and their lengths."""
    is_studied = model.encoder in under_study.get()  # an intervention expects one text's values at a time
    batch_size, results = 1 if is_studied else 512, []
    with predicting(model, runtime, hints) as fast:
        for window in _runs(documents, SORT_WINDOW, SORT_WINDOW * 512):
            lengths = list(map(_length, window))
            order = sorted(range(len(window)), key=lengths.__getitem__)
            batches = _runs((window[index] for index in order), batch_size, runtime.tokens_per_pass)
            outputs = torch.cat([forward(fast, *pack(batch, runtime.device)) for batch in batches])
            results.append((outputs.float().cpu().numpy(), order, sorted(lengths)))
    return results


def _length(document: Document) -> int:
    return sum(len(tokens.ids) for tokens in document)


def _runs(documents: Iterable[Document], count: int, tokens: int) -> Iterator[list[Document]]:
    """Consecutive documents: at most `count`, and at most `tokens` tokens unless one alone has more."""
    run: list[Document] = []
    total = 0
    for document in documents:
        length = _length(document)
        is_lopsided = len(run) * length > 8 * tokens  # a kernel that pads would make them all this long
        if run and (len(run) == count or total + length > tokens or is_lopsided):
            yield run
            run, total = [], 0
        run.append(document)
        total += length
    if run:
        yield run
