"""How likely a masked language model finds a text: its pseudo-log-likelihood (Salazar et al., 2020).

BERT gives no probability to a whole text. So each piece is masked in turn, and the log-probabilities of the true pieces
are summed. That flatters a long word, whose later pieces give its first away. The method "word-l2r" masks those too
(Kauf and Ivanova, 2023).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..fast.acceleration import Hints
from ..inference import in_batches, predicting
from ..model.batch import Batch
from ..model.heads import PretrainingModel
from ..runtime import Runtime
from ..text.sequences import NO_WORD, Tokens
from ..text.words import Worded

METHODS = ("original", "word-l2r")


class MaskedCopy(NamedTuple):
    """A text in which one piece is to be predicted."""

    text: int  # its place among the texts
    tokens: Tokens
    position: int
    true_id: int


def pseudo_log_likelihood(
    model: PretrainingModel, runtime: Runtime, hints: Hints | None, texts: Sequence[Worded], mask: int, method: str
) -> np.ndarray:  # [texts]
    scores = np.zeros(len(texts))
    copies = _masked_copies(texts, mask, method)
    with predicting(model, runtime, hints) as fast:
        for group in in_batches(copies, runtime, length=lambda copy: len(copy.tokens.ids)):
            log_probabilities = _log_probabilities(fast, group, runtime.device)  # [copies]
            np.add.at(scores, [copy.text for copy in group], log_probabilities.tolist())
    return scores


def _masked_copies(texts: Sequence[Worded], mask: int, method: str) -> Iterator[MaskedCopy]:
    """Shortest first, so that a batch's lengths are alike. Each is made only when it is needed, which bounds memory."""
    for index in sorted(range(len(texts)), key=lambda index: len(texts[index].words)):
        tokens, words, _ = texts[index]
        for position in np.flatnonzero(words != NO_WORD).tolist():
            ids = tokens.ids.copy()
            ids[position] = mask
            if method == "word-l2r":
                is_later = np.arange(len(ids)) > position  # [length]
                ids[is_later & (words == words[position])] = mask
            yield MaskedCopy(index, Tokens(ids, tokens.segments), position, tokens.ids[position])


def _log_probabilities(model: PretrainingModel, copies: list[MaskedCopy], device: torch.device) -> Tensor:
    batch = Batch.pack([copy.tokens for copy in copies]).to(device)
    positions = torch.tensor([copy.position for copy in copies], device=device)
    true_ids = torch.tensor([copy.true_id for copy in copies], device=device)
    # The last layer and the MLM head compute one row of each copy, and not all.
    x = model.encoder(batch, batch.first_rows + positions)  # [copies, hidden]
    logits = model.mlm(x, model.encoder.embeddings.word.weight)  # [copies, vocab]
    return -F.cross_entropy(logits.float(), true_ids, reduction="none")
