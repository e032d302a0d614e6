"""Open a checkpoint. Its settings and vocabulary come first, so that a mistake is refused before the weights load."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from ..errors import MinibertError
from ..model.heads import initialize
from . import names
from .blank import without_values
from .digest import model_digest
from .heads import head_from_json
from .hub import Source
from .layout import FORMAT_VERSION
from .sentence_vectors import read_recipe
from .settings import Settings
from .tensors import Tensors
from .tokenizer_reading import read_tokenizer

AnyModel = TypeVar("AnyModel", bound=nn.Module)


class Checkpoint:
    """One whole model: `load` and `digest` read the weights that go with these settings, even after a later save."""

    def __init__(self, name: str | Path) -> None:
        self.source = source = Source(name)
        self.name = source.name
        self.public_name = source.public_name  # holds no local path, so it may be saved and shared
        self.stored = stored = Settings(self.name, "config.json", source.read_json(source.require("config.json")))
        self.ours: dict[str, Any] = stored.read("minibert", dict, {})
        if (version := stored.section("minibert").read("format_version", int, 1)) > FORMAT_VERSION:
            raise MinibertError(
                f"cannot open {self.name}: it has format {version}, and this minibert reads up to {FORMAT_VERSION}: "
                "upgrade"
            )
        self.config = names.config_from_json(stored)
        self.head = head_from_json(stored)
        self.tokenizer, tokenizer_settings = read_tokenizer(source, stored, self.config.vocab_size)
        self.max_length = self._read_max_length(tokenizer_settings)
        self.vectors = read_recipe(source, stored)

    @property
    def is_multi_label(self) -> bool:
        labels = self.stored.section("minibert").section("labels")
        return labels.get("multi_label", bool(self.head and self.head.multi_label))

    @property
    def columns(self) -> dict[str, list[str]]:
        """The columns of the table that the model was trained on, by role."""
        columns = self.stored.section("minibert").section("columns")
        return {role: [str(name) for name in columns.read(role, list, [])] for role in columns}

    @torch.inference_mode(False)  # or the weights could never be trained
    def load(
        self, build: Callable[[], AnyModel], *, fresh: tuple[str, ...] = (), seed: int = 0
    ) -> tuple[AnyModel, list[str]]:
        """Build a model and fill it. Returns it with the names of the parts that the checkpoint lacks.

        Those parts, and the `fresh` ones, start from random values. A part that is only half there is an error.
        """
        tensors = Tensors(self.source)
        layers = {name.split(".")[3] for name in tensors if name.startswith("bert.encoder.layer.")}
        if 0 < len(layers) < self.config.layers:
            raise self.stored.refusal("num_hidden_layers", f"its weights have {len(layers)}: the two must agree")
        with without_values():
            model = build().float()  # whatever the process's default
        if hasattr(model, "mlm") and "mlm" not in fresh:
            self._check_tied(tensors)
        sizes = {theirs: getattr(self.config, ours) for ours, theirs in names.SIZES.items()}
        absent, generator = [], torch.Generator().manual_seed(seed)
        for part_name, part in model.named_children():
            empty = part.state_dict()
            wanted = {name: names.stored_names(f"{part_name}.{name}") for name in empty}
            found = any(stored in tensors for group in wanted.values() for stored in group)
            if wanted and part_name != "encoder" and (part_name in fresh or not found):
                initialize(part.to_empty(device="cpu"), generator)
                absent += [] if part_name in fresh else [part_name]
                continue
            state = {name: tensors.take(wanted[name], empty[name].shape, sizes) for name in empty}
            part.load_state_dict(state, assign=True)
        if extra := [name for name in tensors if name.startswith("bert.encoder.layer.")]:
            raise MinibertError(
                f"{self.name} has the tensor {extra[0]}, for which its config.json has no place "
                f"(num_hidden_layers is {self.config.layers})"
            )
        return model.eval(), absent

    def digest(self) -> str:
        """A hash of the settings, the tokenizer and the weights, wherever they lie and in whichever files."""
        return model_digest(Tensors(self.source), self.config, self.tokenizer, self.ours, self.head, self.max_length)

    def _read_max_length(self, settings: Settings) -> int:
        """The length to which texts are cut if nobody chooses one."""
        positions = self.config.max_positions
        key = "max_len" if settings.get("model_max_length") is None else "model_max_length"
        stated = min(settings.read(key, float, positions), positions)  # 1e30 stands for "no limit"
        if key in settings and not stated >= min(3, positions):
            raise settings.refusal(key, "it must be at least 3")
        trained = self.stored.section("minibert").section("input").read("max_length", int)
        if trained is None:
            return int(stated)
        if stated not in (trained, positions):
            raise settings.refusal(key, f"minibert.input.max_length in config.json is {trained}: make them equal")
        # Our classifiers keep their own length among their settings. It was one run's choice, and binds no other.
        return positions

    def _check_tied(self, tensors: Tensors) -> None:
        """The MLM head's output matrix is the word embeddings here, so one of its own cannot be honoured."""
        reason = "minibert's MLM head shares the word embeddings: use this model for a classifier only"
        has_head = any(name.startswith("cls.predictions.") for name in tensors)
        if has_head and not self.stored.read("tie_word_embeddings", bool, True):
            raise self.stored.refusal("tie_word_embeddings", reason)
        own, words = tensors.get(names.MLM_OUTPUT), tensors.get("bert.embeddings.word_embeddings.weight")
        if own is not None and words is not None and not torch.equal(own, words) and words.isfinite().all():
            raise MinibertError(f"{self.name} has its own {names.MLM_OUTPUT}, despite tie_word_embeddings; {reason}")
