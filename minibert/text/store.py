"""The word pieces of many texts in one array: two bytes a token, where lists take about forty."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .tokenizer import Tokenizer

Item = TypeVar("Item", bound=Sequence[str])  # a string, a pair, or a list of words
CHUNK_TEXTS = 4096
CHUNK_CHARACTERS = 2_000_000
TOKENIZED_AT_ONCE = 250_000  # characters, since the library takes over a hundred bytes for each token that it returns


def chunks(texts: Iterable[Item], characters: int = CHUNK_CHARACTERS) -> Iterator[list[Item]]:
    """Runs of texts, each small enough to tokenize and sort in bounded memory."""
    chunk: list[Item] = []
    size = 0
    for text in texts:
        chunk.append(text)
        size += len(text) if isinstance(text, str) else sum(map(len, text))
        if len(chunk) == CHUNK_TEXTS or size >= characters:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk


@dataclass
class TokenStore:
    """Texts' ids laid end to end, with no special tokens. `store[n]` is the ids of text n."""

    ids: np.ndarray  # [tokens]
    offsets: np.ndarray  # [texts + 1] where each text begins, and where the last one ends

    @staticmethod
    def of(tokenizer: Tokenizer, texts: Iterable[str]) -> "TokenStore":
        # An `array` grows in place, and numpy can then use its memory as it is.
        ids = array("H" if len(tokenizer.vocabulary) <= 2**16 else "I")  # uint16 or uint32
        offsets = array("q", [0])  # int64
        for chunk in chunks(texts, TOKENIZED_AT_ONCE):
            for parts in tokenizer.encode_in_parts(chunk):
                for part in parts:
                    ids.extend(part)
                offsets.append(len(ids))
        return TokenStore(np.frombuffer(ids, dtype=ids.typecode), np.frombuffer(offsets, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.ids[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> np.ndarray:  # [texts]
        return np.diff(self.offsets)
