"""Open a checkpoint. Its settings and vocabulary come first, so that a mistake is refused before the weights load."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ..errors import MinibertError, warn
from ..model.heads import initialize
from ..text.wordpiece import Normalization, Tokenizer
from . import names
from .hub import SHORT_NAMES, Source

FORMAT_VERSION = 1
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
AnyModel = TypeVar("AnyModel", bound=nn.Module)


class Checkpoint:
    def __init__(self, name: str | Path) -> None:
        self.source = source = Source(name)
        self.name = source.name
        stored = source.read_json(source.require("config.json"))
        self.ours: dict[str, Any] = stored.get("minibert", {})
        try:
            if (version := self.ours.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
                raise ValueError(f"it has format {version}, and this minibert reads up to {FORMAT_VERSION}: upgrade")
            self.config = names.config_from_json(stored)
            self.head = names.head_from_json(stored)
        except (ValueError, TypeError, AttributeError) as error:
            raise MinibertError(f"cannot open {self.name}: {error}") from error
        self.tokenizer = self._read_tokenizer()

    @property
    def is_multi_label(self) -> bool:
        return self.ours.get("labels", {}).get("multi_label", bool(self.head and self.head[1]))

    def load(
        self, build: Callable[[], AnyModel], *, fresh: tuple[str, ...] = (), seed: int = 0
    ) -> tuple[AnyModel, list[str]]:
        """Build a model and fill it. Returns it with the names of the parts that the checkpoint lacks.

        Those parts, and the `fresh` ones, start from random values. A part that is only half there is an error.
        """
        tensors = self._read_tensors()
        with torch.device("meta"):  # no time is spent on random values that are about to be replaced
            model = build()
        absent, generator = [], torch.Generator().manual_seed(seed)
        for part_name, part in model.named_children():
            wanted = {name: names.stored_names(f"{part_name}.{name}") for name in part.state_dict()}
            found = any(stored in tensors for group in wanted.values() for stored in group)
            if wanted and part_name != "encoder" and (part_name in fresh or not found):
                initialize(part.to_empty(device="cpu"), generator)
                absent += [] if part_name in fresh else [part_name]
                continue
            state = {name: self._join(tensors, wanted[name], empty.shape) for name, empty in part.state_dict().items()}
            part.load_state_dict(state, assign=True)
        if extra := [name for name in tensors if name.startswith("bert.encoder.layer.")]:
            raise MinibertError(f"{self.name} has the tensor {extra[0]}, for which its config.json has no place")
        return model.eval(), absent

    def _join(self, tensors: dict[str, Tensor], stored: list[str], shape: torch.Size) -> Tensor:
        expected = [shape[0] // len(stored), *shape[1:]]
        for name in stored:
            if name not in tensors:
                raise MinibertError(f"{self.name} lacks the tensor {name}: the checkpoint is incomplete")
            if list(tensors[name].shape) != expected:
                raise MinibertError(
                    f"in {self.name}, the tensor {name} has shape {list(tensors[name].shape)}, "
                    f"but config.json implies {expected}"
                )
        return torch.cat([tensors.pop(name) for name in stored]).float()

    def _read_tensors(self) -> dict[str, Tensor]:
        paths = [self.source.require(*WEIGHT_FILES)]
        if paths[0].suffix == ".json":
            shards = self.source.read_json(paths[0]).get("weight_map", {}).values()
            paths = [self.source.require(shard) for shard in sorted(set(shards))]
        tensors = {}
        for path in paths:
            try:
                stored = torch.load(path, "cpu", weights_only=True) if path.suffix == ".bin" else load_file(path)
                tensors.update({names.standard_name(name): tensor for name, tensor in stored.items()})
            except Exception as error:  # a broken pickle can raise nearly anything
                raise self.source.damaged(path, error) from error
        return tensors

    def _read_tokenizer(self) -> Tokenizer:
        path = self.source.require("vocab.txt", "tokenizer.json")  # transformers 5 saves only the second
        try:
            if path.name == "vocab.txt":  # not splitlines(): some tokens are characters that it takes for line ends
                vocabulary = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
            else:
                ids = self.source.read_json(path)["model"]["vocab"]
                vocabulary = sorted(ids, key=ids.get)
        except (UnicodeError, KeyError, AttributeError) as error:
            raise self.source.damaged(path, error) from error
        # Some models round their embedding table up, but never by much.
        if not 0 <= self.config.vocab_size - len(vocabulary) <= 1024:
            raise MinibertError(
                f"{path} has {len(vocabulary):,} tokens, but the model has {self.config.vocab_size:,}: "
                "it is cut short, or belongs to another model"
            )

        # BERT tiny has no such file, and asking for it would need the network at every load.
        is_tiny = self.name == "bert-tiny" and self.source.repository == SHORT_NAMES["bert-tiny"][0]
        settings_path = None if is_tiny else self.source.find("tokenizer_config.json")
        settings = self.source.read_json(settings_path) if settings_path else {}
        if settings.get("added_tokens_decoder", {}).keys() - map(str, range(len(vocabulary))) or (
            self.source.folder and self.source.find("added_tokens.json")
        ):
            warn(f"{self.name} adds tokens to its vocabulary; minibert splits those words as it does any other")
        lowercase = settings.get("do_lower_case")
        if lowercase is None:
            lowercase = not any(re.fullmatch("[A-Z][a-z]+", token) for token in vocabulary)
            if not lowercase:
                warn(f"{self.name} has no tokenizer settings; its vocabulary has capitals, so text is not lower-cased")
        strip_accents = lowercase if settings.get("strip_accents") is None else settings["strip_accents"]
        return Tokenizer(
            vocabulary, Normalization(lowercase, strip_accents, settings.get("tokenize_chinese_chars", True))
        )
