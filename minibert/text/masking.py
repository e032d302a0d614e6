"""BERT's two pre-training tasks, as data: the masked language model (MLM), and next sentence prediction (NSP)."""

import numpy as np

from .sequences import Tokens
from .tokenizer import Tokenizer

MASK_RATE = 0.15
IS_NEXT, NOT_NEXT = 0, 1


def mask_tokens(tokens: Tokens, tokenizer: Tokenizer, rng: np.random.Generator) -> tuple[Tokens, np.ndarray]:
    """Pick 15% of the tokens, and at least one. Returns the masked sequence and the positions to predict."""
    candidates = np.flatnonzero((tokens.ids != tokenizer.cls) & (tokens.ids != tokenizer.sep))
    count = max(1, int(MASK_RATE * len(candidates) + rng.random()))  # Rounded at random, the mean is 15%.
    positions = np.sort(rng.choice(candidates, count, replace=False))
    # Fine-tuning never sees [MASK]. So 10% become a random token and 10% stay, and the model can trust no token.
    draws = rng.random(count)
    random_ids = rng.integers(len(tokenizer.vocabulary), size=count)
    is_masked = draws < 0.8
    is_random = ~is_masked & (draws < 0.9)
    ids = tokens.ids.copy()
    ids[positions[is_masked]] = tokenizer.mask
    ids[positions[is_random]] = random_ids[is_random]
    return Tokens(ids, tokens.segments), positions


def pick_second(sentence: int, documents: np.ndarray, rng: np.random.Generator) -> tuple[int, int]:
    """Half the time the next sentence, else one from another document. Returns it and the NSP label.

    `documents` [sentences] holds each sentence's document, in rising order.
    """
    if rng.random() < 0.5:
        return sentence + 1, IS_NEXT
    document = documents[sentence]
    start, end = np.searchsorted(documents, [document, document + 1]).tolist()
    other = int(rng.integers(len(documents) - (end - start)))
    if other >= start:  # Step over the sentence's own document.
        other += end - start
    return other, NOT_NEXT
