"""Damaged copies of texts, on which a student can ask its teacher more questions (Tang et al., 2019)."""

from collections.abc import Sequence

import numpy as np

from .inputs import Text

DROPPED, REPLACED = 0.1, 0.15  # shares of the words
SHORTENED = 0.25  # share of the copies that are only a stretch of their text


def variations(texts: Sequence[Text], copies: int, seed: int) -> list[Text]:
    rng = np.random.default_rng([seed, 3])

    def words_of(text: Text) -> list[str]:
        return (text if isinstance(text, str) else " ".join(text)).split()

    def vary(text: str) -> str:
        words, others = text.split(), words_of(texts[int(rng.integers(len(texts)))]) or [""]
        if len(words) > 1 and rng.random() < SHORTENED:
            start = rng.integers(len(words) - 1)
            words = words[start : rng.integers(start + 1, len(words)) + 1]
        draws = zip(words, rng.random(len(words)), rng.integers(len(others), size=len(words)), strict=True)
        kept = [others[other] if luck < REPLACED else word for word, luck, other in draws if luck < 1 - DROPPED]
        return " ".join(kept) or text

    return [vary(text) if isinstance(text, str) else (vary(text[0]), vary(text[1])) for text in [*texts] * copies]
