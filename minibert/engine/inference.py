"""Run a model over many texts: sorted by length, in batches, answered in the order given."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..model.batch import Batch
from ..model.heads import Model
from ..text.sequences import Tokens
from .batches import move, pack, window_table
from .runtime import Runtime
from .working_copy import for_prediction

SORT_WINDOW = 4096  # documents sorted at a time, which bounds memory
Document = Sequence[Tokens]  # one sequence, or a long text's windows
Forward = Callable[[Any, Batch, Tensor], Tensor]  # (model, batch, window table) to [documents, width]


class Predictor:
    def __init__(self, model: Model, runtime: Runtime, *, plain: bool = False) -> None:
        """`plain` runs the model itself, on one document at a time, which is what interventions expect."""
        self.runtime = runtime
        self.plain = plain
        self.batch_size = 1 if plain else 512 if runtime.is_cuda else 32
        with runtime.running():
            self.model = model if plain else for_prediction(model, runtime)

    def run(self, documents: Iterable[Document], forward: Forward) -> np.ndarray:
        """[documents, width], or an empty array if there are none."""
        results = []
        with torch.no_grad(), self.runtime.running():
            for window in _runs(documents, SORT_WINDOW, SORT_WINDOW * 512):
                order = sorted(range(len(window)), key=lambda index: _length(window[index]))
                batches = _runs((window[index] for index in order), self.batch_size, self.runtime.tokens_per_pass)
                outputs = torch.cat([self._forward(batch, forward) for batch in batches])
                results.append(outputs.float().cpu().numpy()[np.argsort(order)])
        return np.concatenate(results) if results else np.zeros(0, dtype=np.float32)

    def _forward(self, documents: list[Document], forward: Forward) -> Tensor:
        sequences = [tokens for document in documents for tokens in document]
        batch = Batch.pack(sequences) if self.plain else pack(sequences, 8)
        device = self.runtime.device
        return forward(self.model, move(batch, device), move(window_table(documents), device))


def _length(document: Document) -> int:
    return sum(len(tokens.ids) for tokens in document)


def _runs(documents: Iterable[Document], count: int, tokens: int) -> Iterator[list[Document]]:
    """Consecutive documents: at most `count`, and at most `tokens` tokens unless one alone has more."""
    run: list[Document] = []
    total = 0
    for document in documents:
        length = _length(document)
        if run and (len(run) == count or total + length > tokens):
            yield run
            run, total = [], 0
        run.append(document)
        total += length
    if run:
        yield run
