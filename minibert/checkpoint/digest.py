"""A hash of a whole model, by which a resumed run knows that it goes on from the same start.

Stopped runs hold this value, so nothing that goes into it may change: not even the keys below.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict

from torch import Tensor

from ..model.config import Config
from ..text.json_tokenizer import JsonTokenizer
from ..text.tokenizer import Tokenizer
from ..text.wordpiece import WordPiece
from .config import Head, config_to_json
from .names import REDUNDANT
from .vocabulary import CHECKSUM_KEY

UNHASHED = ("training", "format_version", CHECKSUM_KEY)  # These keys of the minibert section change no answer.


def model_digest(
    tensors: dict[str, Tensor],
    config: Config,
    tokenizer: Tokenizer,
    minibert_section: Mapping[str, object],
    head: Head | None,
    max_length: int,
) -> str:
    """`tensors` go by their standard names. Each is taken out once it is hashed, to free its memory."""
    settings = {
        "config": config_to_json(config),
        "head": head,
        "max_length": max_length,
        "ours": {key: value for key, value in minibert_section.items() if key not in UNHASHED},
        **_described(tokenizer),
    }
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name in sorted(tensors.keys() - REDUNDANT):
        tensor = tensors.pop(name)
        digest.update(f"{name} {list(tensor.shape)}".encode())
        digest.update(tensor.float().contiguous().numpy().data)
    return digest.hexdigest()


def _described(tokenizer: Tokenizer) -> dict[str, object]:
    if isinstance(tokenizer, JsonTokenizer):
        return {"definition": json.loads(tokenizer.definition), "second_segment": tokenizer.second_segment}
    assert isinstance(tokenizer, WordPiece)
    return {
        "pieces": tokenizer.pieces,
        "normalization": asdict(tokenizer.normalization),
        "added": [asdict(token) for token in tokenizer.added],
    }
