"""Data augmentation for distillation: varied copies of texts, for the teacher to label (Tang et al., 2019)."""

from collections.abc import Sequence

import numpy as np

from .inputs import Text

DROPPED = 0.1  # share of the words
REPLACED = 0.15  # share of the words
SHORTENED = 0.25  # share of the copies that are only a stretch of their text


def variations(texts: Sequence[Text], copies: int, seed: int) -> list[Text]:
    """A varied copy of each text in turn, `copies` times over."""
    rng = np.random.default_rng([seed, 3])
    varied: list[Text] = []
    for text in list(texts) * copies:
        if isinstance(text, str):
            varied.append(_vary(text, texts, rng))
        else:
            varied.append((_vary(text[0], texts, rng), _vary(text[1], texts, rng)))
    return varied


def _vary(text: str, texts: Sequence[Text], rng: np.random.Generator) -> str:
    """Perhaps shorten the text. Then drop some of its words, and replace some with words from one of `texts`."""
    donor = texts[int(rng.integers(len(texts)))]
    if not isinstance(donor, str):
        donor = " ".join(donor)
    donor_words = donor.split() or [""]

    words = text.split()
    if len(words) > 1 and rng.random() < SHORTENED:
        first = rng.integers(len(words) - 1)
        last = rng.integers(first + 1, len(words))
        words = words[first : last + 1]

    draws = rng.random(len(words))
    replacements = rng.integers(len(donor_words), size=len(words))
    kept = []
    for word, draw, replacement in zip(words, draws, replacements, strict=True):
        if draw < REPLACED:
            kept.append(donor_words[replacement])
        elif draw < 1 - DROPPED:
            kept.append(word)
    return " ".join(kept) or text
