"""`Bert`: a pretrained checkpoint with its MLM and NSP heads."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..checkpoint.config import foreign_head
from ..checkpoint.describing import config_of
from ..checkpoint.families import family_of
from ..checkpoint.hub import DEFAULT_MODEL
from ..checkpoint.reading import Checkpoint
from ..checkpoint.sentence_vectors import VectorRecipe
from ..data.arrays import as_list, as_texts, each_text
from ..data.pages import Page
from ..errors import MinibertError, argument, check_choice, check_count, warn
from ..export.folder import export
from ..export.servable import servable_encoder
from ..finetuning.models import PretrainedModel
from ..finetuning.start import MemoryStart, Start, StoredStart
from ..inference import predicting, run_batched
from ..model.batch import Batch
from ..model.heads import POOLINGS, PretrainingModel, pool
from ..runtime import Runtime
from ..study.activations import read_texts
from ..study.lens import Guess, layer_guesses, target_guesses, top_guesses
from ..study.likelihood import METHODS, pseudo_log_likelihood
from ..study.page import MAX_TOKENS, check_layers, render
from ..study.reading import Reading
from ..study.trace import Tracer, has_word_embeddings, pretraining_logits
from ..text.coverage import checked_chunks, warn_if_unreadable
from ..text.inputs import InputFormat, Inputs
from ..text.masking import IS_NEXT
from ..text.sequences import Tokens, join
from ..text.words import Worded, read_text
from .holder import NetworkHolder, single_texts, text_or_pair


class Bert(NetworkHolder):
    """A pretrained BERT with its MLM and NSP heads, to use, study or train further. `Bert.load` makes one.

    >>> bert = Bert.load("bert-base-uncased")
    >>> bert.fill_mask("Paris is the [MASK] of France.")
    >>> bert.network.encoder(bert.batch(["One text.", "And another."]))  # [tokens, hidden]

    "[MASK]" is the mask token to `fill_mask`, `fill_mask_by_layer`, `next_sentence`, `inspect`, `trace`, `patching`,
    `activations` and `probe`. To the rest it is plain text.
    """

    def __init__(self, checkpoint: Checkpoint, device: str, precision: str) -> None:
        self.device = device
        self.precision = precision
        self._name = checkpoint.name
        self._public_name = checkpoint.public_name
        self._folder = checkpoint.source.folder
        self._tokenizer = checkpoint.tokenizer
        self._max_length = checkpoint.max_length
        self._vectors = checkpoint.vectors
        is_whole = checkpoint.head is None  # A fine-tuned model's scores are not those of its encoder.
        self._record = checkpoint.record if is_whole else {"base": checkpoint.base}
        network, absent = checkpoint.load(lambda: PretrainingModel(checkpoint.config))
        self._random_starts = {name: _flat_weights(network.get_submodule(name)) for name in absent}
        self._hold(network)
        if head := foreign_head(checkpoint.config_json):
            warn(f"{self._name} is a {head}, whose head minibert cannot run: only its encoder is loaded")

    @classmethod
    def load(cls, model: str | Path = DEFAULT_MODEL, *, device: str = "auto", precision: str = "fp32") -> "Bert":
        """`model` is a short name, a hub id with any @revision, or a folder. Traces are always in fp32."""
        Runtime.choose(device, precision)  # A wrong device is refused before any download.
        return cls(Checkpoint(model), device, precision)

    def tokenize(self, text: str) -> list[str]:
        """A text's word pieces, without [CLS] and [SEP]. In every family, "##" marks those that continue a word."""
        return self._tokenizer.show_all(self._tokenizer.encode(_one_string(text)))

    def fill_mask(self, text: str, *, top: int = 5, targets: Iterable[str] | None = None) -> list[list[Guess]]:
        """For each [MASK] in turn, the `top` likeliest (token, probability); or all the `targets`, in their order."""
        tokens, masks = self._masked(text, top)
        with self._predicting(tokens) as (fast, batch):
            mlm_logits, _ = fast(batch, torch.tensor(masks, device=batch.ids.device))  # [masks, vocab]
        if targets is None:
            return top_guesses(mlm_logits, self._tokenizer, top, tokens.ids.tolist())
        pieces = as_list(targets, "targets")
        if not all(isinstance(piece, str) for piece in pieces):
            raise MinibertError(f'targets must be word pieces, such as ["is", "are"], and not {pieces!r:.60}')
        return target_guesses(mlm_logits, self._tokenizer, pieces, tokens.ids.tolist())

    def pseudo_log_likelihood(self, texts: Any, *, method: str = "original") -> np.ndarray:
        """[texts]: the sum of each piece's log-probability, when that piece is masked. Higher is likelier.

        With `method="word-l2r"`, the later pieces of the same word are masked with it. A text that is too long is
        refused, since a sum over a part of it would be too high.
        """
        self._need_mlm()
        check_choice("method", method, METHODS)
        texts = as_texts(texts)
        warn_if_unreadable(self._tokenizer, texts)
        limit = self._network.config.max_positions
        worded = [read_text(self._tokenizer, text, limit, masks=False) for text in texts]
        for index, text in enumerate(worded):
            if text.is_cut:
                raise MinibertError(f"text {index} has more than the {limit} tokens that {self._name} reads: split it")
        return pseudo_log_likelihood(self._placed(), self._runtime(), self._hints, worded, self._tokenizer.mask, method)

    def next_sentence(self, first: str, second: str) -> float:
        """The probability that `second` follows `first`."""
        family = family_of(self._network.config)
        if not family.has_nsp:
            cause = f"{self._name} is a {family.title}, which has no NSP (next sentence) head"
            raise MinibertError(f"{cause}: use a BERT, such as {DEFAULT_MODEL}")
        self._need("pooler", "nsp")
        [tokens] = self._traced([(first, second)])
        with self._predicting(tokens) as (fast, batch):
            _, nsp_logits = pretraining_logits(fast, batch, masked_rows=batch.first_rows[:0])  # [1, 2]
        return float(nsp_logits[0].softmax(dim=0)[IS_NEXT])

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
        recipe, network = self._recipe(pooling, normalize), self._placed()
        assert recipe.pooling and recipe.max_length
        form, chosen_pooling = InputFormat(recipe.max_length, pairs=None), recipe.pooling

        def pooled(fast: PretrainingModel, batch: Batch, _windows: torch.Tensor) -> torch.Tensor:
            return pool(fast.encoder, batch, chosen_pooling)

        seen = cut = 0
        for chunk in checked_chunks(self._tokenizer, map(recipe.prepared, each_text(texts))):
            inputs = Inputs(chunk, form, self._tokenizer, [])
            documents = map(inputs.sequences, range(len(chunk)))
            vectors = run_batched(network, self._runtime(), self._hints, documents, pooled)  # [texts, hidden]
            if recipe.normalize:
                vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
            yield from vectors
            seen += len(chunk)
            cut += inputs.count_cut()
        if cut:
            warn(f"{cut:,} of {seen:,} texts were cut to {form.max_length} tokens")

    def batch(self, texts: Any) -> Batch:
        """Texts or pairs as one `Batch`, on the network's device. A text that is too long is cut, with a warning."""
        texts = as_texts(texts)
        if not texts:
            raise MinibertError("a batch needs at least one text")
        warn_if_unreadable(self._tokenizer, texts)
        inputs = Inputs(texts, InputFormat(self._max_length, pairs=None), self._tokenizer, [])
        if cut := inputs.count_cut():
            warn(f"{cut:,} of {len(texts):,} texts were cut to {self._max_length} tokens")
        sequences = [inputs.sequences(row)[0] for row in range(len(texts))]
        return Batch.pack(sequences).to(next(self._placed().parameters()).device)

    def token_id(self, piece: str) -> int:
        """The id of one word piece, such as "are", "##er" or "[MASK]"."""
        found = self._tokenizer.piece_id(piece)
        if found is None:
            raise MinibertError(f"{piece!r} is not one word piece: {self._name} reads it as {self.tokenize(piece)}")
        return found

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a model folder, with any training of `network` and any edit to it that a folder can express."""
        self._save(self._as_model(), folder, overwrite)

    def export(
        self,
        folder: str | Path,
        *,
        precision: str = "fp32",
        overwrite: bool = False,
        texts: Any = None,
        pooling: str | None = None,
        normalize: bool | None = None,
    ) -> dict[str, Any]:
        """As `Classifier.export`, for the vectors that `embed` gives with this `pooling` and `normalize`."""
        model = servable_encoder(self._as_model(), self._recipe(pooling, normalize))
        return export(model, Path(folder).expanduser(), precision, overwrite, texts, model.scores)

    def fill_mask_by_layer(self, text: str, *, top: int = 5) -> list[list[list[Guess]]]:
        """What the MLM head makes of each layer's output: [layers + 1][masks][top], from the embeddings up."""
        tokens, _ = self._masked(text, top)
        return layer_guesses(self._placed(), self._tokenizer, self._tracer().trace(tokens), top)

    def inspect(self, text: str, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of every head's attention: `save` it, or show it in a notebook.

        It holds the `layers` listed; by default, as many heads as fit in 10 MB. It reads 512 tokens at most.
        """
        network, checked = self._placed(), text_or_pair(text, pair)
        chosen = check_layers(layers, len(network.encoder.layers))
        warn_if_unreadable(self._tokenizer, [checked])
        form = InputFormat(min(network.config.max_positions, MAX_TOKENS), pairs=None)
        reading = Reading(Inputs([checked], form, self._tokenizer, []), checked, masks=True)
        if any(passage["read"] < passage["tokens"] for passage in reading.passages()):
            warn(f"the text was cut to {form.max_length} tokens: the page shows where")
        trace = self._tracer().trace(reading.tokens())
        guesses = [] if trace.mlm_logits is None else layer_guesses(network, self._tokenizer, trace, 3)
        return render(self._public_name, reading, trace, chosen, guesses=guesses)

    @property
    def _absent(self) -> list[str]:
        """The parts that the checkpoint lacked, and that nobody has trained since."""
        now = {name: _flat_weights(self._network.get_submodule(name)) for name in self._random_starts}
        return [name for name, start in self._random_starts.items() if torch.equal(now[name], start)]

    def _recipe(self, pooling: str | None, normalize: bool | None) -> VectorRecipe:
        """How vectors are made: as the caller says, or else as the model was trained to."""
        own = self._vectors
        if own.refusal and not pooling:
            raise MinibertError(f"{own.refusal}; for the encoder's own vectors, give {argument('pooling')}")
        pooling = pooling or own.pooling or "mean"
        check_choice("pooling", pooling, POOLINGS)
        return own._replace(
            pooling=pooling,
            normalize=own.normalize if normalize is None else normalize,
            max_length=min(own.max_length or self._max_length, self._network.config.max_positions),
        )

    def _as_model(self) -> PretrainedModel:
        network = self._placed()
        config = config_of(network)
        settings = {} if self._vectors == VectorRecipe() else {"vectors": self._vectors.to_json()}
        max_length = min(self._max_length, config.max_positions)
        return PretrainedModel(network, config, self._tokenizer, max_length, self._absent, settings, self._record)

    def _as_start(self) -> Start:
        name = f"{self._public_name} (as it stood in memory)"
        return MemoryStart(self._as_model(), name, self._folder, self._vectors.pooling)

    def _traced(self, texts: list[Any]) -> list[Tokens]:
        checked = single_texts(texts)
        warn_if_unreadable(self._tokenizer, checked)
        segments_by_text = [[text] if isinstance(text, str) else text for text in checked]
        return [self._sequence(*map(self._tokenizer.encode_masked, segments)) for segments in segments_by_text]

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
        tokens = join(self._tokenizer, first, second)
        limit = self._network.config.max_positions
        if len(tokens.ids) > limit:
            raise MinibertError(f"the text has {len(tokens.ids):,} tokens, and {self._name} reads {limit}: shorten it")
        return tokens

    def _need_mlm(self) -> None:
        self._need("mlm")
        if not has_word_embeddings(self._network):
            raise MinibertError(
                "the MLM head scores words by encoder.embeddings.word, which your own module lacks: "
                "keep the word embeddings under that name"
            )

    def _masked(self, text: str, top: int) -> tuple[Tokens, list[int]]:
        self._need_mlm()
        check_count("top", top)
        [tokens] = self._traced([_one_string(text)])
        if self._tokenizer.mask not in tokens.ids:
            raise MinibertError("the text has no [MASK]: put one where the word should go")
        return tokens, np.flatnonzero(tokens.ids == self._tokenizer.mask).tolist()

    @contextmanager
    def _predicting(self, tokens: Tokens) -> Iterator[tuple[PretrainingModel, Batch]]:
        runtime = self._runtime()
        with predicting(self._placed(), runtime, self._hints) as fast:
            yield fast, Batch.pack([tokens]).to(runtime.device)


def start_from(model: Any) -> Start:
    """The start of a run, from the value of the option `model`."""
    if isinstance(model, Bert):
        return model._as_start()
    if not isinstance(model, str | os.PathLike):
        raise MinibertError(f"model must be a name, a folder or a Bert, and not a {type(model).__name__}")
    return StoredStart(model if isinstance(model, str) else Path(model))


def _one_string(text: object) -> str:
    if not isinstance(text, str):
        raise MinibertError(f"give one text, as a string, and not {text!r:.60}: for several, make a call for each")
    return text


def _flat_weights(part: torch.nn.Module) -> torch.Tensor:
    return torch.cat([torch.zeros(0), *(weight.detach().cpu().flatten() for weight in part.parameters())])
