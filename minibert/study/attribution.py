"""Integrated gradients (Sundararajan, Taly and Yan, 2017): share a logit out among the words of a text.

The word embeddings move in a straight line from a baseline, in which each of the text's tokens is [MASK], to the text.
A token's share is its movement times the mean gradient on the way. The shares sum to the change in the logit.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import MinibertError, warn
from ..inference import pack
from ..model.batch import Batch
from ..model.heads import ClassifierModel
from ..runtime import evaluating
from ..text.inputs import Inputs, Text
from ..text.sequences import NO_WORD, Tokens, join_words, which_text
from ..text.words import SplitText, split_text
from ..training.gradient_checkpointing import KEPT_VECTORS
from .taps import tapped

# The gradient is taken at more and more points of the line, until the shares add up to within the tolerance.
FEWEST_POINTS = 17
MOST_POINTS = 512
TOLERANCE = 0.02
TOKENS_PER_PASS = 1024
MAX_KEPT_BYTES = 16 * 2**30  # for one backward pass, which must hold all the windows of a text
Logit = Callable[[Tensor], Tensor]  # the network's outputs to one logit per document


@dataclass(frozen=True)
class Word:
    """One word of a text, and how much it adds to the logit."""

    text: str
    start: int  # characters into the text that it is from
    end: int
    segment: int  # 1 in the second text of a pair
    attribution: float


@dataclass(frozen=True)
class Explanation:
    """Why a text gets a label: the words' attributions sum to `logit - baseline_logit`."""

    label: Any
    scores: dict[str, float]
    logit: float
    baseline_logit: float  # with every word masked
    words: list[Word]  # those that the model reads


def explain(
    model: ClassifierModel, logit: Logit, inputs: Inputs, text: Text, question: int
) -> tuple[list[Word], float, float]:
    """The words, the logit and the baseline's logit. `inputs` holds this one text."""
    tokenizer = inputs.tokenizer
    parts = [text] if isinstance(text, str) else text
    texts = [split_text(tokenizer, part) for part in parts]
    sequences = inputs.sequences(0, question)
    ids = np.concatenate([tokens.ids for tokens in sequences])  # [tokens] of all the windows
    _check_length(model, len(ids))
    segments = np.concatenate([which_text(tokenizer, *kept) for kept in inputs.cut(*inputs.segments(0, question))])
    words = _word_of_each_token(inputs, texts, question)
    baseline_ids = np.where(words == NO_WORD, ids, tokenizer.mask)

    with evaluating(model, gradients=True):
        start = _word_vectors(model, sequences, baseline_ids)
        end = _word_vectors(model, sequences, ids)
        along_line = functools.partial(_along_line, model, logit, sequences, start, end)
        shares, baseline_logit, text_logit = _integrate(along_line)

    totals: dict[tuple[int, int], float] = defaultdict(float)
    for segment, word, share in zip(segments.tolist(), words.tolist(), shares.tolist(), strict=True):
        if word != NO_WORD:
            totals[segment, word] += share
    attributed = []
    for (segment, word), total in sorted(totals.items()):
        attributed.append(Word(texts[segment].as_typed(word), *texts[segment].span(word), segment, total))
    return attributed, text_logit, baseline_logit


def _check_length(model: ClassifierModel, length: int) -> None:
    bytes_per_token = len(model.encoder.layers) * KEPT_VECTORS * model.config.hidden_size * 4
    if length * bytes_per_token > MAX_KEPT_BYTES:
        raise MinibertError(
            f"the attributions of {length:,} tokens would take {length * bytes_per_token / 2**30:.0f} GB: "
            f"shorten the text to {MAX_KEPT_BYTES // bytes_per_token:,} tokens"
        )


def _word_vectors(model: ClassifierModel, sequences: list[Tokens], ids: np.ndarray) -> Tensor:  # [tokens, hidden]
    """The word embeddings of the sequences, with `ids` in place of their own, and after any intervention."""
    seen = []

    def keep(vectors: Tensor) -> Tensor:
        seen.append(vectors.detach().clone())
        return vectors

    batch = Batch.pack(sequences)._replace(ids=torch.tensor(ids))
    with tapped(model.encoder, {"embeddings.word": keep}):
        model.encoder.embeddings(batch.to(next(model.parameters()).device))
    return seen[0]


def _word_of_each_token(inputs: Inputs, texts: list[SplitText], question: int) -> np.ndarray:  # [tokens]
    """A word's number in its own text. Special tokens and an auxiliary sentence are no part of the user's text."""
    _, second = inputs.segments(0, question)
    if second is not None:
        second = texts[1].words if inputs.form.pairs else np.full(len(second), NO_WORD)
    return np.concatenate([join_words(inputs.tokenizer, *kept) for kept in inputs.cut(texts[0].words, second)])


def _along_line(
    model: ClassifierModel, logit: Logit, sequences: list[Tokens], start: Tensor, end: Tensor, fractions: Tensor
) -> tuple[Tensor, Tensor]:
    """The logits [points] at some fractions of the way, and each token's part in their slopes [points, tokens]."""
    movement = end - start  # [tokens, hidden]

    def one_pass(some: Tensor) -> tuple[Tensor, Tensor]:
        points = start + some.to(movement)[:, None, None] * movement  # [points, tokens, hidden]
        points.requires_grad_()
        batch, windows = pack([sequences] * len(points), points.device)
        with tapped(model.encoder, {"embeddings.word": lambda _: points.flatten(0, 1)}):
            logits = logit(model(batch, windows))
        [gradients] = torch.autograd.grad(logits.sum(), points, materialize_grads=True)
        return logits.detach(), (gradients * movement).sum(dim=2)

    points_per_pass = max(1, TOKENS_PER_PASS // len(start))
    logits, slopes = zip(*map(one_pass, fractions.split(points_per_pass)), strict=True)
    return torch.cat(logits).cpu(), torch.cat(slopes).cpu()


def _integrate(along_line: Callable[[Tensor], tuple[Tensor, Tensor]]) -> tuple[Tensor, float, float]:
    """Each token's share [tokens], by the trapezoidal rule; and the logits at the line's start and end."""
    fractions = torch.linspace(0, 1, FEWEST_POINTS)
    logits, slopes = along_line(fractions)
    before, after = float(logits[0]), float(logits[-1])
    while True:
        areas = (slopes[:-1] + slopes[1:]) / 2 * fractions.diff()[:, None]  # [intervals, tokens]
        errors = areas.sum(dim=1) - logits.diff()  # [intervals]
        adds_up = abs(errors.sum()) <= TOLERANCE * abs(after - before) + 1e-5
        # Errors that merely cancel would leave the tokens' shares wrong.
        errors_are_small = errors.abs().sum() <= TOLERANCE * areas.abs().sum()
        if (adds_up and errors_are_small) or len(fractions) == MOST_POINTS:
            break
        # The logit often turns sharply in a few places, as under max pooling, so the worst intervals are halved.
        count = min(len(fractions) // 3, MOST_POINTS - len(fractions))
        worst = errors.abs().topk(count).indices
        middles = (fractions[worst] + fractions[worst + 1]) / 2
        new_logits, new_slopes = along_line(middles)
        fractions, order = torch.cat([fractions, middles]).sort()
        logits = torch.cat([logits, new_logits])[order]
        slopes = torch.cat([slopes, new_slopes])[order]

    shares = areas.sum(dim=0)
    if not adds_up:
        warn(f"the attributions sum to {shares.sum():.3g}, but the logit changes by {after - before:.3g}")
    return shares, before, after
