"""`Bert`: a pretrained checkpoint with its MLM and NSP heads."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..checkpoint.hub import DEFAULT_MODEL
from ..checkpoint.reading import Checkpoint
from ..checkpoint.sentence_vectors import VectorRecipe
from ..checkpoint.writing import Contents, without_parts, write_model
from ..data.arrays import as_texts, each_text
from ..data.pages import Page
from ..errors import MinibertError, argument, check_choice, check_count, warn
from ..inference import predicting, run_batched
from ..model.batch import Batch
from ..model.heads import POOLINGS, PretrainingModel, pool
from ..runtime import Runtime
from ..study.activations import read_texts
from ..study.lens import Guess, layer_guesses, top_guesses
from ..study.page import render
from ..study.reading import Reading
from ..study.trace import Tracer
from ..study.weights import check_layers
from ..text.inputs import InputFormat, Inputs
from ..text.masking import IS_NEXT
from ..text.sequences import Tokens, join
from ..text.store import chunks
from ..text.words import Worded
from .holder import NetworkHolder


class Bert(NetworkHolder):
    """A pretrained BERT with its MLM and NSP heads, to use, study or train further. `Bert.load` makes one.

    >>> bert = Bert.load("bert-base-uncased")
    >>> bert.fill_mask("Paris is the [MASK] of France.")
    >>> bert.network.encoder(bert.batch(["One text.", "And another."]))  # [tokens, hidden]

    "[MASK]" is the mask token to `fill_mask`, `fill_mask_by_layer`, `inspect`, `trace`, `patching`, `activations`
    and `probe`. To the rest it is plain text.
    """

    def __init__(self, checkpoint: Checkpoint, device: str, precision: str) -> None:
        self.device, self.precision = device, precision
        self._name, self._tokenizer, self._max_length = checkpoint.name, checkpoint.tokenizer, checkpoint.max_length
        self._public_name, self._vectors = checkpoint.public_name, checkpoint.vectors
        network, absent = checkpoint.load(lambda: PretrainingModel(checkpoint.config))
        self._random_starts = {name: _flat_weights(network.get_submodule(name)) for name in absent}
        self._hold(network)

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

    def embed(self, texts: Any, *, pooling: str | None = None, normalize: bool | None = None) -> np.ndarray:
        """[texts, hidden]: the last layer's vectors, pooled. A text that is too long is cut, with a warning.

        By default that is their mean, not brought to length 1. A `sentence-transformers` model has its own defaults.
        """
        vectors = list(self.stream(as_texts(texts), pooling=pooling, normalize=normalize))
        return np.array(vectors, np.float32).reshape(len(vectors), self._network.config.hidden_size)

    def stream(
        self, texts: Iterable[Any], *, pooling: str | None = None, normalize: bool | None = None
    ) -> Iterator[np.ndarray]:
        """The vectors of `embed`, one at a time. It reads a few thousand texts ahead, so an iterator may be endless."""
        recipe, network, cut, rows = self._vectors, self._placed(), 0, 0
        if recipe.refusal and not pooling:
            raise MinibertError(f"{recipe.refusal}; for the encoder's own vectors, give {argument('pooling')}")
        check_choice("pooling", chosen := pooling or recipe.pooling or "mean", POOLINGS)
        length = min(recipe.max_length or self._max_length, network.config.max_positions)
        for chunk in chunks(each_text(texts)):
            inputs = Inputs(chunk, InputFormat(length, pairs=None), self._tokenizer, [])
            documents = map(inputs.sequences, range(len(chunk)))
            vectors = run_batched(
                network,
                self._runtime(),
                self._hints,
                documents,
                lambda fast, batch, _: pool(fast.encoder, batch, chosen),
            )
            if recipe.normalize if normalize is None else normalize:
                vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
            yield from vectors
            cut, rows = cut + inputs.count_cut(), rows + len(chunk)
        if cut:
            warn(f"{cut:,} of {rows:,} texts were cut to {length} tokens")

    def batch(self, texts: Any) -> Batch:
        """Texts or pairs as one `Batch`, on the network's device. A text that is too long is cut, with a warning."""
        if not (texts := as_texts(texts)):
            raise MinibertError("a batch needs at least one text")
        inputs = Inputs(texts, InputFormat(self._max_length, pairs=None), self._tokenizer, [])
        if cut := inputs.count_cut():
            warn(f"{cut:,} of {len(texts):,} texts were cut to {self._max_length} tokens")
        sequences = [inputs.sequences(row)[0] for row in range(len(texts))]
        return Batch.pack(sequences).to(next(self._placed().parameters()).device)

    def token_id(self, piece: str) -> int:
        """The id of one word piece, such as "are", "##er" or "[MASK]"."""
        if piece in self._tokenizer.ids:
            return self._tokenizer.ids[piece]
        if len(pieces := self.tokenize(piece)) != 1 or pieces == ["[UNK]"]:
            raise MinibertError(f"{piece!r} is not one word piece: {self._name} reads it as {pieces}")
        return self._tokenizer.ids[pieces[0]]

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a model folder, with any training of `network` and any edit to it that a folder can express."""
        with self._saving(folder, overwrite, PretrainingModel) as (path, config):
            meant = without_parts(self._network.state_dict(), self._absent)
            ours = {} if self._vectors == VectorRecipe() else {"vectors": self._vectors._asdict()}
            length = min(self._max_length, config.max_positions)
            write_model(path, Contents(meant, config, self._tokenizer, ours, max_length=length))

    def fill_mask_by_layer(self, text: str, *, top: int = 5) -> list[list[list[Guess]]]:
        """What the MLM head makes of each layer's output: [layers + 1][masks][top], from the embeddings up."""
        self._masked(text, top)
        return layer_guesses(self._placed(), self._tokenizer, self.trace(text), top)

    def inspect(self, text: str, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of every head's attention: `save` it, or show it in a notebook.

        It holds the `layers` listed; by default all, or as many as fit in 10 MB. A text that is too long is cut.
        """
        network, texts = self._placed(), as_texts([text if pair is None else (text, pair)])
        chosen = check_layers(layers, len(network.encoder.layers))
        form = InputFormat(network.config.max_positions, pairs=None)
        reading = Reading(Inputs(texts, form, self._tokenizer, []), texts[0], masks=True)
        if any(passage["read"] < passage["tokens"] for passage in reading.passages()):
            warn(f"the text was cut to {form.max_length} tokens: the page shows where")
        trace = self._tracer().trace(reading.tokens())
        guesses = [] if "mlm" in self._absent else layer_guesses(network, self._tokenizer, trace, 3)
        return render(self._public_name, reading, trace, chosen, guesses=guesses)

    @property
    def _absent(self) -> list[str]:
        """The parts that the checkpoint lacked, and that nobody has trained since."""
        starts = self._random_starts.items()
        return [name for name, start in starts if torch.equal(_flat_weights(self._network.get_submodule(name)), start)]

    def _traced(self, texts: list[Any]) -> list[Tokens]:
        parts = ([text] if isinstance(text, str) else text for text in as_texts(texts))
        return [self._sequence(*map(self._tokenizer.encode_masked, each)) for each in parts]

    def _worded(self, texts: list[Any]) -> list[Worded]:
        return read_texts(texts, self._tokenizer, self._max_length, masks=True)

    def _tracer(self) -> Tracer:
        return Tracer(self._placed(), self._tokenizer, self._absent)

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

    def _logits(self, tokens: Tokens, masks: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        runtime = self._runtime()
        with predicting(self._network, runtime, self._hints) as fast:
            rows = torch.tensor(masks, dtype=torch.long, device=runtime.device)
            return fast(Batch.pack([tokens]).to(runtime.device), rows)


def _flat_weights(part: torch.nn.Module) -> torch.Tensor:
    return torch.cat([torch.zeros(0), *(weight.detach().cpu().flatten() for weight in part.parameters())])
