"""What the neural baselines read: whole lower-cased words, padded to the longest text of a batch."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

WORD = re.compile(r"\w+")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
MAX_SENTENCE = 50  # words. A table of figures has no full stops, and would pad every other sentence to its length.
Sentences = list[list[str]]


class Documents(NamedTuple):
    ids: Tensor  # [documents, words] rows of the word vectors; row 0 is padding
    lengths: Tensor  # [documents]
    sentence_lengths: list[list[int]]  # of each document

    @staticmethod
    def pad(texts: Sequence[Sentences], rows: dict[str, int], device: torch.device) -> "Documents":
        ids = [torch.tensor([rows.get(word, 0) for sentence in text for word in sentence]) for text in texts]
        lengths = torch.tensor([len(text) for text in ids], device=device)
        sentence_lengths = [[len(sentence) for sentence in text] for text in texts]
        return Documents(pad_sequence(ids, batch_first=True).to(device), lengths, sentence_lengths)


def is_real(lengths: Tensor, width: int) -> Tensor:
    """[sequences, width]: true up to each sequence's length, and false on its padding."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]


def split_text(text: str, max_words: int) -> Sentences:
    """The sentences of a text's first words. A text with none gets one unknown word."""
    sentences = []
    room = max_words
    for sentence in SENTENCE_END.split(text.lower()):
        words = WORD.findall(sentence)[:room]
        sentences += [words[start : start + MAX_SENTENCE] for start in range(0, len(words), MAX_SENTENCE)]
        room -= len(words)
    return sentences or [[""]]


def words_of(texts: Iterable[str]) -> list[str]:
    return sorted({word for text in texts for word in WORD.findall(text.lower())})
