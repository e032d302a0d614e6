"""BERT's two pre-training tasks, as data: hide some tokens (MLM), and pair sentences (NSP)."""

import numpy as np

from .sequences import Tokens
from .wordpiece import Tokenizer

MASK_RATE = 0.15
IS_NEXT, NOT_NEXT = 0, 1


def mask_tokens(tokens: Tokens, tokenizer: Tokenizer, rng: np.random.Generator) -> tuple[Tokens, np.ndarray]:
    """Pick 15% of the tokens, and at least one. Returns the damaged sequence and the positions to predict."""
    candidates = np.flatnonzero((tokens.ids != tokenizer.cls) & (tokens.ids != tokenizer.sep))
    count = max(1, int(MASK_RATE * len(candidates) + rng.random()))  # rounded at random, so the mean is 15%
    positions = np.sort(rng.choice(candidates, count, replace=False))
    # Fine-tuning never sees [MASK]. So 10% become a random token and 10% stay, and the model can trust no token.
    draw = rng.random(count)
    ids = tokens.ids.copy()
    ids[positions] = np.where(draw < 0.9, rng.integers(len(tokenizer.vocabulary), size=count), ids[positions])
    ids[positions[draw < 0.8]] = tokenizer.mask
    return Tokens(ids, tokens.segments), positions


def pick_second(sentence: int, documents: np.ndarray, rng: np.random.Generator) -> tuple[int, int]:
    """Half the time the next sentence, else one from another document. Returns it and the NSP label.

    `documents` [sentences] holds each sentence's document, in rising order.
    """
    if rng.random() < 0.5:
        return sentence + 1, IS_NEXT
    start, end = np.searchsorted(documents, [documents[sentence], documents[sentence] + 1])
    other = int(rng.integers(len(documents) - (end - start)))
    return (other if other < start else other + int(end - start)), NOT_NEXT
