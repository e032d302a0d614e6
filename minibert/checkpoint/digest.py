"""A model's fingerprint, by which a resumed run knows that it goes on from the same start."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from torch import Tensor

from ..model.config import Config
from ..text.wordpiece import Tokenizer
from . import names
from .heads import Head
from .vocabulary import SEAL


def model_digest(
    tensors: dict[str, Tensor],
    config: Config,
    tokenizer: Tokenizer,
    ours: Mapping[str, Any],
    head: Head | None,
    max_length: int,
) -> str:
    """A hash of the settings, the tokenizer and the weights. It empties `tensors`, which go by their standard names.

    Stopped runs hold this value, so what goes into it must stay as it is.
    """
    settings = {
        "config": names.config_to_json(config),
        "head": head,
        "max_length": max_length,
        "ours": {key: value for key, value in ours.items() if key not in ("training", "format_version", SEAL)},
        "pieces": tokenizer.pieces,
        "normalization": asdict(tokenizer.normalization),
        "added": [asdict(token) for token in tokenizer.added],
    }
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name in sorted(tensors.keys() - names.REDUNDANT):
        digest.update(f"{name} {list(tensors[name].shape)}".encode())
        digest.update(tensors.pop(name).float().contiguous().numpy().data)
    return digest.hexdigest()
