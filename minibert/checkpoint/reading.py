"""Open a checkpoint. Its settings and vocabulary come first, so that a mistake is refused before the weights load."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from . import migrations
from .config import config_from_json, head_from_json, read_config_json
from .digest import model_digest
from .hub import SUMMARY_FILE, Source, inherited
from .sentence_vectors import read_recipe
from .settings import JSON
from .tensors import StoredTensors, without_values
from .tokenizer import read_max_length, read_tokenizer

Network = TypeVar("Network", bound=nn.Module)


class Checkpoint:
    """One whole model: `load` and `digest` read the weights that go with these settings, even after a later save."""

    def __init__(self, name: str | Path) -> None:
        """`name` is a folder, a hub id or a short name."""
        self.source = Source(name)
        self.name = self.source.name
        self.public_name = self.source.public_name  # It holds no local path, so it may be saved and shared.

        config_json = read_config_json(self.source)
        self.config_json = config_json
        self.minibert_section: JSON = config_json.read(
            "minibert", dict, {}
        )  # empty in a folder that `transformers` saved
        self.config = config_from_json(config_json)
        self.head = head_from_json(config_json)
        self.tokenizer, tokenizer_config = read_tokenizer(self.source, config_json, self.config.vocab_size)
        self.max_length = read_max_length(tokenizer_config, config_json, self.config.max_positions)
        self.vectors = read_recipe(self.source, config_json)

    @property
    def is_multi_label(self) -> bool:
        """Whether a text may have several labels. A head that reads a text once per label does not show that."""
        labels = self.config_json.section("minibert").section("labels")
        if "multi_label" in labels:
            return labels["multi_label"]
        return self.head is not None and self.head.multi_label

    @property
    def columns(self) -> dict[str, list[str]]:
        """The columns of the table that the model was trained on, by role."""
        columns = self.config_json.section("minibert").section("columns")
        return {role: [str(name) for name in columns.read(role, list, [])] for role in columns}

    @property
    def record(self) -> JSON:
        """What is known of its training. Of a model that minibert did not save, that is only where it is from."""
        if not self.minibert_section:
            return {"base": self.source.base}
        return migrations.training_record(self.config_json.section("minibert").read("training", dict, {}))

    @property
    def base(self) -> JSON | None:
        """The base of any model that is made from this one: itself if it is on the hub, or else its own base."""
        return self.source.base or inherited(self.record.get("base"))

    def summary(self) -> dict[str, np.ndarray]:
        """The arrays that describe the head's inputs. A damaged file counts as none, since no answer depends on it."""
        path = self.source.find(SUMMARY_FILE) if self.minibert_section else None
        if path is None:
            return {}
        try:
            with np.load(self.source.open(path), allow_pickle=False) as arrays:
                return dict(arrays)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return {}

    @torch.inference_mode(False)  # Weights that are made in inference mode could never be trained.
    def load(
        self, build: Callable[[], Network], *, fresh: tuple[str, ...] = (), seed: int = 0
    ) -> tuple[Network, list[str]]:
        """Build a network and fill it. Returns it with the names of the parts that the checkpoint lacks.

        Those parts, and the `fresh` ones, start from random values that `seed` decides.
        """
        stored = StoredTensors(self.source, self.config, self.head)
        stored.check_depth(self.config_json)
        with without_values():
            network = build().float()  # The process may have another default.
        if hasattr(network, "mlm") and "mlm" not in fresh:
            stored.check_tied_embeddings(self.config_json)
        absent = stored.fill(network, fresh, seed)
        return network.eval(), absent

    def digest(self) -> str:
        """A hash of the settings, the tokenizer and the weights, wherever they lie and in whichever files."""
        tensors = StoredTensors(self.source, self.config).tensors
        return model_digest(tensors, self.config, self.tokenizer, self.minibert_section, self.head, self.max_length)
