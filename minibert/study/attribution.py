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
from ..fast.batching import pack
from ..fast.runtime import evaluating
from ..model.heads import ClassifierModel
from ..text.inputs import Inputs, Text
from ..text.sequences import Tokens
from .taps import tapped

POINTS = (16, 32, 64, 128, 256, 512)  # on the line; more are taken until the shares add up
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
        """The logits [points] and gradients [points, tokens, hidden] at some points of the line."""
        points = (start + fractions[:, None, None] * (end - start)).requires_grad_()
        with tapped(model.encoder, {"embeddings.word": lambda _: points.flatten(0, 1)}):
            logits = logit(model(*pack([sequences] * len(fractions), start.device)))
        return logits.detach(), torch.autograd.grad(logits.sum(), points, materialize_grads=True)[0]

    before, after = (float(at(start.new_tensor([fraction]))[0]) for fraction in (0.0, 1.0))
    for count in POINTS:
        nodes, weights = (start.new_tensor(array) for array in np.polynomial.legendre.leggauss(count))  # on [-1, 1]
        mean_gradient = torch.zeros_like(start)
        for some in torch.arange(count).split(max(1, TOKENS_PER_PASS // len(start))):
            mean_gradient += (at((nodes[some] + 1) / 2)[1] * weights[some, None, None] / 2).sum(dim=0)
        shares = (mean_gradient * (end - start)).sum(dim=1)  # [tokens]
        if abs(float(shares.sum()) - (after - before)) <= TOLERANCE * abs(after - before) + 1e-5:
            break
    else:
        warn(f"the attributions sum to {shares.sum():.3f}, but the logit changes by {after - before:.3f}")
    return shares, before, after
