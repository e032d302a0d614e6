"""What the MLM head predicts: from the last layer as it was trained to, or from any other."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..model.heads import PretrainingModel
from ..runtime import evaluating
from ..text.wordpiece import Tokenizer
from .trace import Trace


class Guess(NamedTuple):
    """A word piece that might stand at a [MASK]."""

    token: str
    probability: float


def top_guesses(logits: Tensor, tokenizer: Tokenizer, top: int) -> list[list[Guess]]:  # logits: [masks, vocab]
    vocabulary = tokenizer.vocabulary
    probabilities, ids = logits.float().softmax(dim=-1)[:, : len(vocabulary)].topk(min(top, len(vocabulary)))
    return [
        [Guess(vocabulary[index], probability) for index, probability in zip(*row, strict=True)]
        for row in zip(ids.tolist(), probabilities.tolist(), strict=True)
    ]


def layer_guesses(model: PretrainingModel, tokenizer: Tokenizer, trace: Trace, top: int) -> list[list[list[Guess]]]:
    words = model.encoder.embeddings.word.weight
    at_masks = trace.hidden_states[:, torch.tensor(trace.ids) == tokenizer.mask].to(words.device)
    with evaluating(model, gradients=False):
        return [top_guesses(model.mlm(hidden, words), tokenizer, top) for hidden in at_masks]
