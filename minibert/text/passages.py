"""Documents to passages that fit a sequence. It looks at word pieces alone, and so is quick on a large corpus."""

from collections.abc import Iterable

import numpy as np

from .store import TokenStore
from .wordpiece import Tokenizer

SENTENCE_ENDS = (".", "!", "?", "。", "！", "？")
# At first a token attends to all others evenly, and among many it takes long to find that its neighbours matter.
# So most passages are short. The others fill the sequence, and train the later positions.
SHORT_LENGTH = 22
FULL_EVERY = 6  # passages


def cut_passages(
    texts: Iterable[str], tokenizer: Tokenizer, max_length: int, paired: bool
) -> tuple[TokenStore, list[int]]:
    """The passages, and the document of each. No token is lost. If `paired`, any two fit in one sequence."""
    store = TokenStore.of(tokenizer, texts)
    ends_sentence = np.array([piece in SENTENCE_ENDS for piece in tokenizer.vocabulary])  # [vocab]
    starts_word = np.array([not piece.startswith("##") for piece in tokenizer.vocabulary])  # [vocab]
    offsets = [0]
    owners: list[int] = []
    for document, end in enumerate(store.offsets[1:].tolist()):
        start = offsets[-1]
        # Even a short document is cut in two for NSP, so that its first passage has a next one.
        full = min((max_length - 3) // 2, max(1, 2 * (end - start) // 3)) if paired else max_length - 2
        while start < end:
            room = min(full, SHORT_LENGTH) if len(owners) % FULL_EVERY else full
            if end - start <= room:
                start = end
            else:  # after the last sentence that fits; or else the last word; or else within a word
                ids = store.ids[start : start + room + 1]  # [room + 1]
                quality = starts_word[ids[1:]] * (1 + ends_sentence[ids[:-1]])  # [room] of a cut after each token
                start += room - int(quality[::-1].argmax())
            offsets.append(start)
            owners.append(document)
    store.offsets = np.array(offsets, dtype=np.int64)
    return store, owners
