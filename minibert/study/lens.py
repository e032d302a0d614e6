"""What the MLM head predicts: from the last layer, as it was trained to, or from any other (the logit lens)."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import MinibertError
from ..model.heads import PretrainingModel
from ..model.modern import ModernEncoder
from ..runtime import evaluating
from ..text.tokenizer import Tokenizer
from .trace import Trace


class Guess(NamedTuple):
    """A word piece that might stand at a [MASK]."""

    token: str
    probability: float


def top_guesses(logits: Tensor, tokenizer: Tokenizer, top: int, sequence: list[int]) -> list[list[Guess]]:
    """For each mask in `sequence`, the likeliest tokens. `logits` is [masks, vocab]."""
    vocabulary = tokenizer.vocabulary
    probabilities = logits.float().softmax(dim=-1)
    probabilities = probabilities[:, : len(vocabulary)]  # A checkpoint may have spare rows, which are no tokens.
    best = probabilities.topk(min(top, len(vocabulary)))
    guesses = []
    for before, ids, values in zip(
        _before_masks(tokenizer, sequence), best.indices.tolist(), best.values.tolist(), strict=True
    ):
        tokens = [tokenizer.show(index, after=before) for index in ids]
        guesses.append([Guess(token, value) for token, value in zip(tokens, values, strict=True)])
    return guesses


def target_guesses(logits: Tensor, tokenizer: Tokenizer, targets: list[str], sequence: list[int]) -> list[list[Guess]]:
    """For each mask in `sequence`, the targets in the order given, with their shares of the whole vocabulary."""
    probabilities = logits.float().softmax(dim=-1).cpu()  # [masks, vocab]
    guesses = []
    for before, row in zip(_before_masks(tokenizer, sequence), probabilities, strict=True):
        guesses.append([_target_guess(row, tokenizer, target, before) for target in targets])
    return guesses


def _target_guess(probabilities: Tensor, tokenizer: Tokenizer, target: str, before: int) -> Guess:
    """Where two pieces look alike, the likelier counts, as it would come first among the top guesses."""
    ids = tokenizer.pieces_shown_as(target, after=before)
    if not ids:
        raise MinibertError(
            f"the target {target!r} is not one word piece of this model: "
            "give one, or compare whole texts with pseudo_log_likelihood"
        )
    return Guess(target, float(probabilities[list(ids)].max()))


def _before_masks(tokenizer: Tokenizer, sequence: list[int]) -> list[int]:
    """The piece before each mask. In some families it decides how a word is spelt there."""
    return [before for before, index in pairwise(sequence) if index == tokenizer.mask]


def layer_guesses(model: PretrainingModel, tokenizer: Tokenizer, trace: Trace, top: int) -> list[list[list[Guess]]]:
    """[layers + 1][masks][top], from the embeddings up."""
    word_embeddings = model.encoder.embeddings.word.weight
    is_mask = torch.tensor(trace.ids) == tokenizer.mask
    at_masks = trace.hidden_states[:, is_mask].to(word_embeddings.device)  # [layers + 1, masks, hidden]
    with evaluating(model, gradients=False):
        if isinstance(model.encoder, ModernEncoder):  # Its head reads the residual stream through a final norm.
            at_masks = model.encoder.norm(at_masks)
        return [top_guesses(model.mlm(hidden, word_embeddings), tokenizer, top, trace.ids) for hidden in at_masks]
