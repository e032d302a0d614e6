"""Named values over many texts, in batches, with only those values kept."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import MinibertError, check_choice, warn
from ..fast.acceleration import Hints
from ..inference import run_batched
from ..model.batch import Batch
from ..model.heads import Model
from ..runtime import Runtime
from ..text.coverage import warn_if_unreadable
from ..text.tokenizer import Tokenizer
from ..text.words import Worded, read_text, read_words
from .taps import ByText, tapped
from .values import kind_of


def read_texts(texts: list[Any], tokenizer: Tokenizer, max_length: int, masks: bool) -> list[Worded]:
    """A string is a text, a tuple is a pair of them, and a list is a text's words."""
    read = []
    for index, text in enumerate(texts):
        is_strings = isinstance(text, list | tuple) and all(isinstance(part, str) for part in text)
        if is_strings and isinstance(text, list):
            worded = read_words(tokenizer, text, max_length, masks=masks)
            if worded.is_cut:
                raise MinibertError(
                    f"the text {text!r:.60} has over {max_length} tokens, so words would be lost: split it"
                )
        elif isinstance(text, str) or (is_strings and len(text) == 2):
            worded = read_text(tokenizer, text, max_length, masks=masks)
        else:
            raise MinibertError(f"text {index} is {text!r:.60}: give a string, a tuple of two, or a list of words")
        read.append(worded)
    warn_if_unreadable(tokenizer, texts)
    cut = sum(worded.is_cut for worded in read)
    if cut:
        warn(f"{cut:,} of {len(read):,} texts were cut to {max_length} tokens")
    return read


def collect(
    network: Model, runtime: Runtime, hints: Hints | None, texts: Sequence[Worded], names: list[str], by: str
) -> dict[str, list[np.ndarray]]:
    """For each name, its value in each text, with a row for each token or for each word."""
    check_choice("by", by, ("token", "word"))
    seen: dict[str, list[np.ndarray]] = {name: [] for name in names}  # in the order in which the texts are run
    numbers = itertools.count()

    def keep(name: str, value: Tensor) -> Tensor:
        seen[name].append(value.float().cpu().numpy().copy())
        return value

    def forward(fast: Model, batch: Batch, _windows: Tensor) -> Tensor:
        """Its output for each text is that text's place in `seen`: [texts]."""
        fast.encoder(batch, batch.first_rows)
        return torch.tensor([next(numbers) for _ in batch.lengths])

    with tapped(network.encoder, {name: ByText(functools.partial(keep, name)) for name in names}):
        places = run_batched(network, runtime, hints, ([text.tokens] for text in texts), forward).astype(int)

    for name, values in seen.items():
        values[:] = [values[place] for place in places]
        if by == "word":
            for index, text in enumerate(texts):  # in place, so that memory never holds both forms of all
                values[index] = _by_word(name, values[index], text.words)
    return seen


def _by_word(name: str, value: np.ndarray, words: np.ndarray) -> np.ndarray:  # words: [tokens]
    """A word's vector is the mean of its pieces'. The attention that a word gets is the sum of what its pieces get."""
    is_piece = words == np.arange(words.max() + 1)[:, None]  # [words, tokens]
    summing = is_piece.astype(np.float32)
    averaging = summing / summing.sum(axis=1, keepdims=True)
    rows = averaging @ value  # [..., words, size]
    if kind_of(name) == "weights":
        return rows @ summing.T
    if kind_of(name) == "scores":
        return rows @ averaging.T
    return rows
