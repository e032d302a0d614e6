"""Named values over many texts, in batches, with only those values kept."""

import functools
import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import MinibertError, check_choice, warn
from ..fast.acceleration import Hints
from ..inference import run_batched
from ..model.batch import Batch
from ..model.encoder import Encoder
from ..model.heads import Model
from ..runtime import Runtime
from ..text.wordpiece import Tokenizer
from ..text.words import Worded, given_words, split_words, worded
from .taps import by_sequence, reachable_names, tapped, unknown_value


def read_texts(texts: list[Any], tokenizer: Tokenizer, max_length: int, masks: bool) -> list[Worded]:
    """A string is a text, a tuple is a pair of them, and a list is a text's words."""
    read = []
    for index, text in enumerate(texts):
        parts = text if isinstance(text, list | tuple) else [text]
        if not all(isinstance(part, str) for part in parts) or isinstance(text, tuple) and len(text) != 2:
            raise MinibertError(f"text {index} is {text!r:.60}: give a string, a tuple of two, or a list of words")
        if isinstance(text, list):
            read.append(worded(tokenizer, [given_words(tokenizer, text, masks)], max_length))
            if read[-1].is_cut:
                raise MinibertError(
                    f"the text {text!r:.60} has over {max_length} tokens, so words would be lost: split it"
                )
        else:
            read.append(worded(tokenizer, [split_words(tokenizer, part, masks) for part in parts], max_length))
    if cut := sum(text.is_cut for text in read):
        warn(f"{cut:,} of {len(read):,} texts were cut to {max_length} tokens")
    return read


def collect(
    network: Model, runtime: Runtime, hints: Hints | None, texts: Sequence[Worded], names: list[str], by: str
) -> dict[str, list[np.ndarray]]:
    check_choice("by", by, ("token", "word"))
    for name in set(names).difference(reachable_names(network.encoder)):
        raise unknown_value(name, len(network.encoder.layers))
    found: dict[str, list[np.ndarray]] = {name: [] for name in names}  # in the order in which the texts were run
    seen: dict[str, list[Tensor]] = {name: [] for name in names}  # of the batch under way
    places = itertools.count()

    @functools.cache
    def tapped_encoder(fast: Any) -> Encoder:
        """Packed weights have no place for some values, and then the plain encoder runs."""
        encoder = fast.encoder if set(names) <= set(reachable_names(fast.encoder)) else network.encoder
        taps.enter_context(tapped(encoder, {name: functools.partial(_keep, seen[name]) for name in names}))
        return encoder

    def forward(fast: Any, batch: Batch, _windows: Tensor) -> Tensor:
        """Gives each text its place in `found`."""
        tapped_encoder(fast)(batch)
        for name in found:
            found[name] += [value.numpy().copy() for value in by_sequence(name, seen[name], batch.lengths)]
            seen[name].clear()
        return torch.tensor([[next(places)] for _ in batch.lengths])

    with ExitStack() as taps:
        order = run_batched(network, runtime, hints, ([text.tokens] for text in texts), forward).ravel().astype(int)
    for name, values in found.items():
        for text, place in zip(texts, order, strict=True) if by == "word" else ():
            values[place] = _by_word(name, values[place], text.words)
    return {name: [values[place] for place in order] for name, values in found.items()}


def _keep(seen: list[Tensor], value: Tensor) -> Tensor:
    seen.append(value.to("cpu", torch.float32, copy=True))
    return value


def _by_word(name: str, value: np.ndarray, words: np.ndarray) -> np.ndarray:
    """A word's vector is the mean of its pieces'. The attention that a word gets is the sum of what its pieces get."""
    pieces = (words == np.arange(words.max() + 1)[:, None]).astype(np.float32)  # [words, tokens]
    mean = pieces / pieces.sum(axis=1, keepdims=True)
    columns = {"weights": pieces, "scores": mean}.get(name.rsplit(".", 1)[1])
    return mean @ value if columns is None else mean @ value @ columns.T
