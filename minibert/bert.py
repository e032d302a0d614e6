"""`Bert`: a pretrained checkpoint with its MLM and NSP heads."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from .checkpoint.hub import DEFAULT_MODEL
from .checkpoint.reading import Checkpoint
from .data.arrays import as_texts
from .engine.batches import move
from .engine.runtime import Runtime
from .errors import MinibertError, check_choice, check_count, warn
from .loaded import Loaded
from .model.batch import Batch
from .model.heads import POOLINGS, PretrainingModel, pool
from .study.lens import Guess, layer_guesses, top_guesses
from .study.page import Page, render
from .study.trace import Trace, record
from .text.inputs import InputFormat, Inputs
from .text.masking import IS_NEXT
from .text.sequences import Tokens, join


class Bert(Loaded):
    """Made by `Bert.load`. "[MASK]" is the mask token, but plain text to `tokenize`, `embed` and `next_sentence`."""

    def __init__(self, checkpoint: Checkpoint, device: str, precision: str) -> None:
        self.device, self.precision = device, precision
        self._name, self._tokenizer = checkpoint.name, checkpoint.tokenizer
        self._max_length = checkpoint.max_length
        model, self._absent = checkpoint.load(lambda: PretrainingModel(checkpoint.config))
        self._hold(model)

    @classmethod
    def load(cls, model: str | Path = DEFAULT_MODEL, *, device: str = "auto", precision: str = "fp32") -> "Bert":
        """`model` is a short name, a hub id or a folder. Traces are in fp32 whatever the `precision`."""
        Runtime.choose(device, precision)
        return cls(Checkpoint(model), device, precision)

    def tokenize(self, text: str) -> list[str]:
        """A text's word pieces, without [CLS] and [SEP]."""
        return [self._tokenizer.vocabulary[index] for index in self._tokenizer.encode(text)]

    def fill_mask(self, text: str, *, top: int = 5) -> list[list[Guess]]:
        """For each [MASK] in turn, the `top` likeliest (token, probability)."""
        tokens, masks = self._masked(text, top)
        return top_guesses(self._logits(tokens, masks)[0], self._tokenizer, top)

    def next_sentence(self, first: str, second: str) -> float:
        """The probability that `second` follows `first`."""
        self._need("pooler", "nsp")
        parts = self._tokenizer.encode_many(as_texts([(first, second)])[0])
        return float(self._logits(self._sequence(*parts), [])[1][0].softmax(dim=0)[IS_NEXT])

    def embed(self, texts: Any, *, pooling: str = "mean") -> np.ndarray:
        """[texts, hidden]: the last layer's vectors, pooled. A text that is too long is cut, with a warning."""
        check_choice("pooling", pooling, POOLINGS)
        texts, config = as_texts(texts), self._network.config
        form = InputFormat(self._max_length, pairs=bool(texts) and not isinstance(texts[0], str))
        inputs = Inputs(texts, form, self._tokenizer, [])
        if cut := inputs.count_cut():
            warn(f"{cut:,} of {len(texts):,} texts were cut to {form.max_length} tokens")
        vectors = self._predictor().run(
            map(inputs.sequences, range(len(texts))),
            lambda model, batch, windows: pool(model.encoder, batch, pooling)[: len(windows)],
        )
        return vectors.reshape(-1, config.hidden_size)

    def trace(self, text: str, pair: str | None = None) -> Trace:
        """Every value inside the model as it reads a text, or a pair."""
        parts = as_texts([text] if pair is None else [text, pair])
        tokens = self._sequence(*map(self._tokenizer.encode_masked, parts))
        return record(self._plain_model(), self._tokenizer, tokens, self._absent)

    def fill_mask_by_layer(self, text: str, *, top: int = 5) -> list[list[list[Guess]]]:
        """What the MLM head makes of each layer's output: [layers + 1][masks][top], from the embeddings up."""
        self._masked(text, top)
        return layer_guesses(self._plain_model(), self._tokenizer, self.trace(text), top)

    def inspect(self, text: str, pair: str | None = None) -> Page:
        """An interactive page of every head's attention: `save` it, or show it in a notebook."""
        trace = self.trace(text, pair)
        guesses = [] if "mlm" in self._absent else layer_guesses(self._plain_model(), self._tokenizer, trace, 5)
        return render(trace, guesses=guesses)

    def _need(self, *parts: str) -> None:
        if missing := [part for part in parts if part in self._absent]:
            raise MinibertError(
                f"{self._name} has no {missing[-1]} weights: use a pretrained model, as {DEFAULT_MODEL}"
            )

    def _sequence(self, first: list[int], second: list[int] | None = None) -> Tokens:
        tokens, limit = join(self._tokenizer, first, second), self._network.config.max_positions
        if len(tokens.ids) > limit:
            raise MinibertError(f"the text has {len(tokens.ids):,} tokens, and {self._name} reads {limit}: shorten it")
        return tokens

    def _masked(self, text: str, top: int) -> tuple[Tokens, list[int]]:
        self._need("mlm")
        check_count("top", top)
        tokens = self._sequence(self._tokenizer.encode_masked(as_texts([text])[0]))
        if self._tokenizer.mask not in tokens.ids:
            raise MinibertError("the text has no [MASK]: put one where the word should go")
        return tokens, np.flatnonzero(tokens.ids == self._tokenizer.mask).tolist()

    @torch.no_grad()
    def _logits(self, tokens: Tokens, masks: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        predictor = self._predictor()
        device = predictor.runtime.device
        return predictor.model(move(Batch.pack([tokens]), device), torch.tensor(masks, dtype=torch.long, device=device))
