"""Save a model folder that `transformers` opens too."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import save_file
from torch import Tensor

from ..errors import MinibertError
from ..model.config import Config
from ..text.tokenizer import Tokenizer
from ..text.wordpiece import WordPiece
from .atomic import replacing
from .card import Card, write_card
from .claims import claimed
from .config import Head, head_from_json, make_config_json
from .digest import model_digest
from .families import family_of
from .hub import SUMMARY_FILE, model_files
from .names import standard_name
from .outputs import check_output
from .settings import JSON, Settings
from .tensors import is_finite, tensors_to_store
from .tokenizer import as_read_back, tokenizer_files
from .vocabulary import CHECKSUM_KEY, check_size, checksum, own_pieces


@dataclass(frozen=True)
class Contents:
    """All that a model folder holds."""

    weights: Mapping[str, Tensor]  # by the network's own names
    config: Config
    tokenizer: Tokenizer
    minibert_section: Mapping[str, Any]  # of config.json
    head: Head | None = None  # None for a pre-training model
    max_length: int | None = None  # to which texts are cut; by default, the number of positions
    summary: Mapping[str, Any] | None = None  # of the head's inputs, as arrays. It changes no answer.
    card: Card | None = None

    def digest(self) -> str:
        """What `Checkpoint.digest` gives for a folder with these contents. So each part is hashed as it is read."""
        config_json = Settings("the model", "config.json", json.loads(_json_text(_config_json(self))))
        head = head_from_json(config_json)
        family = family_of(self.config)
        tensors = {standard_name(name, family): tensor for name, tensor in _tensors(self).items()}
        tokenizer = as_read_back(self.tokenizer)
        return model_digest(tensors, self.config, tokenizer, config_json["minibert"], head, _default_length(self))


def without_parts(weights: Mapping[str, Tensor], parts: Collection[str]) -> dict[str, Tensor]:
    """A head that was never trained is left out of a folder, or it would answer at random."""
    return {name: weight for name, weight in weights.items() if name.split(".")[0] not in parts}


def write_model(folder: Path, contents: Contents) -> None:
    """Replace the model in `folder`, as one step. Contents that could not be opened again are refused."""
    check_size("the vocabulary", contents.tokenizer, contents.config.vocab_size)
    for name, weight in contents.weights.items():
        if not is_finite(weight.detach()):
            raise MinibertError(f"{name} holds NaN or infinity, so the model is not saved in {folder}")

    tensors = _tensors(contents)
    max_length = contents.max_length or contents.config.max_positions
    texts = {"config.json": _json_text(_config_json(contents)), **tokenizer_files(contents.tokenizer, max_length)}
    with claimed(folder) as real:
        check_output(folder, overwrite=True)
        written = [*texts, "model.safetensors"]
        if contents.summary:
            written.append(SUMMARY_FILE)
        stale = [name for name in model_files(real) if name not in written and os.path.lexists(real / name)]
        with replacing(folder, remove=stale) as staging:
            save_file(tensors, staging / "model.safetensors", metadata={"format": "pt"})
            if contents.summary:
                np.savez(staging / SUMMARY_FILE, **contents.summary)
            for name, text in texts.items():
                (staging / name).write_text(text + "\n", encoding="utf-8", newline="\n")
            if contents.card:
                write_card(contents.card, folder, staging)


def _tensors(contents: Contents) -> dict[str, Tensor]:
    return tensors_to_store(contents.weights, contents.config, contents.head)


def _config_json(contents: Contents) -> JSON:
    config_json = make_config_json(contents.config, contents.head, contents.minibert_section)
    config_json["minibert"]["format_version"] = _format_version(contents)
    config_json["minibert"][CHECKSUM_KEY] = checksum(own_pieces(contents.tokenizer))
    return config_json


def _default_length(contents: Contents) -> int:
    """The folder's `Checkpoint.max_length`. The length that a model was fine-tuned at binds no later run."""
    if contents.max_length and "input" not in contents.minibert_section:
        return contents.max_length
    return contents.config.max_positions


def _format_version(contents: Contents) -> int:
    """The oldest format that describes these contents, so that as many releases as possible open the folder."""
    if "inner_tags" in contents.minibert_section:  # A reader of format 2 would take each part of a word for an entity.
        return 3
    if "added_labels" in contents.minibert_section:  # It would take their outputs for damage.
        return 3
    head = contents.head
    has_newer_head = head is not None and (head.kind != "classify" or head.is_hidden)
    has_own_length = _default_length(contents) < contents.config.max_positions
    has_newer_tokenizer = not isinstance(contents.tokenizer, WordPiece) or bool(contents.tokenizer.added)
    if has_newer_head or has_own_length or has_newer_tokenizer or "vectors" in contents.minibert_section:
        return 2
    return 1


def _json_text(content: JSON) -> str:
    # A search over options, such as scikit-learn's, may give NumPy's numbers.
    return json.dumps(content, indent=2, default=lambda number: number.item())
