"""Integrated gradients (Sundararajan, Taly and Yan, 2017): share a logit out among the words of a text.

The word embeddings move in a straight line from a baseline, in which each of the text's tokens is [MASK], to the text.
A token's share is its movement times the mean gradient on the way. The shares sum to the change in the logit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import warn
from ..inference import pack
from ..model.heads import ClassifierModel
from ..runtime import evaluating
from ..text.inputs import Inputs, Text
from ..text.sequences import Tokens
from .taps import tapped

FEWEST_POINTS, MOST_POINTS = 17, 512  # on the line; more are taken until the shares add up
TOLERANCE = 0.02
TOKENS_PER_PASS = 1024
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
    texts = [text] if isinstance(text, str) else list(text)
    spans = [inputs.tokenizer.word_spans(part) for part in texts]
    # Cutting the tokens' numbers as the tokens themselves are cut tells where each one ends up.
    first, second = np.split(np.arange(sum(map(len, spans))), [len(spans[0])])
    sources: list[int] = []  # for each token of the batch, its number among the texts' tokens, or -1
    for parts in inputs.fit(first, second if inputs.form.pairs else None, question):
        sources += [-1, *parts[0], -1]
        for part in parts[1:]:
            sources += [*part, -1] if inputs.form.pairs else [-1] * (len(part) + 1)

    sequences = inputs.sequences(0, question)
    ids = np.concatenate([tokens.ids for tokens in sequences])
    masked, device = np.where(np.array(sources) >= 0, inputs.tokenizer.mask, ids), next(model.parameters()).device
    with evaluating(model, gradients=True):
        start, end = (
            model.encoder.embeddings.word(torch.tensor(each, device=device)).detach() for each in (masked, ids)
        )
        shares, before, after = _integrate(model, logit, sequences, start, end)

    totals: dict[tuple[int, int, int], float] = {}
    for source, share in zip(sources, shares.tolist(), strict=True):
        if source >= 0:
            word = (0, *spans[0][source]) if source < len(first) else (1, *spans[1][source - len(first)])
            totals[word] = totals.get(word, 0.0) + share
    return [Word(texts[n][a:b], a, b, n, total) for (n, a, b), total in sorted(totals.items())], after, before


def _integrate(
    model: ClassifierModel, logit: Logit, sequences: list[Tokens], start: Tensor, end: Tensor
) -> tuple[Tensor, float, float]:  # start, end: [tokens, hidden]
    def at(fractions: Tensor) -> tuple[Tensor, Tensor]:
        """The logits [points] at some points of the line, and each token's part in their slopes [points, tokens]."""
        logits, slopes = [], []
        for some in fractions.split(max(1, TOKENS_PER_PASS // len(start))):
            points = (start + some.to(start)[:, None, None] * (end - start)).requires_grad_()
            with tapped(model.encoder, {"embeddings.word": lambda _, points=points: points.flatten(0, 1)}):
                logits.append(logit(model(*pack([sequences] * len(some), start.device))))
            (gradients,) = torch.autograd.grad(logits[-1].sum(), points, materialize_grads=True)
            slopes.append((gradients * (end - start)).sum(dim=2))
        return torch.cat(logits).detach().cpu(), torch.cat(slopes).cpu()

    fractions = torch.linspace(0, 1, FEWEST_POINTS)
    logits, slopes = at(fractions)
    before, after = float(logits[0]), float(logits[-1])
    while True:
        pieces = (slopes[:-1] + slopes[1:]) / 2 * fractions.diff()[:, None]  # [stretches, tokens], as trapezoids
        errors = pieces.sum(dim=1) - logits.diff()  # [stretches]
        shares = pieces.sum(dim=0)  # [tokens]
        adds_up = abs(errors.sum()) <= TOLERANCE * abs(after - before) + 1e-5
        # Errors that merely cancel would leave the tokens' shares wrong.
        if (adds_up and errors.abs().sum() <= TOLERANCE * pieces.abs().sum()) or len(fractions) == MOST_POINTS:
            break
        # The logit often turns sharply in a few places, as under max pooling, so the worst stretches are halved.
        worst = errors.abs().topk(min(len(fractions) // 3, MOST_POINTS - len(fractions))).indices
        middles = (fractions[worst] + fractions[worst + 1]) / 2
        fractions, order = torch.cat([fractions, middles]).sort()
        logits, slopes = (torch.cat(both)[order] for both in zip((logits, slopes), at(middles), strict=True))
    if not adds_up:
        warn(f"the attributions sum to {shares.sum():.3g}, but the logit changes by {after - before:.3g}")
    return shares, before, after
