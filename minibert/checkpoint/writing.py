"""Save a model folder that `transformers` opens too."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from ..errors import MinibertError
from ..model.config import Config
from ..text.wordpiece import Tokenizer
from . import names
from .atomic import replacing
from .claims import claimed
from .heads import Head, head_to_json
from .layout import WRITTEN, model_files
from .outputs import check_output
from .tensors import is_finite
from .vocabulary import SEAL, check_size, seal


def without_parts(weights: Mapping[str, Tensor], parts: Collection[str]) -> dict[str, Tensor]:
    """A head that was never trained is left out of a folder, or it would answer at random."""
    return {name: weight for name, weight in weights.items() if name.split(".")[0] not in parts}


def write_model(
    folder: Path,
    weights: Mapping[str, Tensor],
    config: Config,
    tokenizer: Tokenizer,
    ours: Mapping[str, Any],
    head: Head | None = None,
    *,
    max_length: int | None = None,
) -> None:
    """Without a `head`, it is a pre-training model.

    `max_length` is the length to which texts are cut. A `format_version` in `ours` is the lowest that the folder gets.
    """
    check_size(Path("the vocabulary"), tokenizer, config.vocab_size)  # or the folder could not be opened
    tensors, seen, is_hidden = {}, set(), head is not None and not head.is_plain
    for name, tensor in weights.items():
        if not is_finite(tensor.detach()):
            raise MinibertError(f"{name} holds NaN or infinity, so the model is not saved in {folder}")
        stored = [names.HIDDEN + name] if is_hidden and name.startswith("classifier.") else names.stored_names(name)
        parts = tensor.detach().cpu().chunk(len(stored))
        for key, part in zip(stored, parts, strict=True):
            # safetensors refuses tensors that share memory, as Q, K and V do here, or a layer that is used twice.
            memory = part.untyped_storage().data_ptr()
            tensors[key] = part.clone() if len(parts) > 1 or memory in seen else part.contiguous()
            seen.add(memory)
    max_length = max_length or config.max_positions
    # A reader of format 1 splits added tokens, knows no length but a classifier's own, and no other head or vectors.
    has_own_length = max_length < config.max_positions and "input" not in ours
    needs_format_2 = (
        tokenizer.added or has_own_length or is_hidden or "vectors" in ours or head and head.kind != "classify"
    )
    version = max(ours.get("format_version", 1), 2 if needs_format_2 else 1)
    described = head_to_json(head) if head else {"architectures": ["BertForPreTraining"]}
    if is_hidden:
        described, ours = {"architectures": ["BertModel"]}, {**ours, "head": described}
    files = {
        "config.json": {
            **described,
            **names.config_to_json(config),
            "minibert": {**ours, "format_version": version, SEAL: seal(tokenizer.pieces)},
        },
        "tokenizer_config.json": _tokenizer_to_json(tokenizer, max_length),
    }
    with claimed(folder) as real:
        check_output(folder, overwrite=True)
        stale = [name for name in model_files(real) if name not in WRITTEN and os.path.lexists(real / name)]
        with replacing(folder, remove=stale) as staging:
            save_file(tensors, staging / "model.safetensors", metadata={"format": "pt"})
            (staging / "vocab.txt").write_text("\n".join(tokenizer.pieces) + "\n", encoding="utf-8", newline="\n")
            for name, content in files.items():
                text = json.dumps(content, indent=2, default=lambda number: number.item())  # NumPy's, from a search
                (staging / name).write_text(text + "\n", encoding="utf-8")


def _tokenizer_to_json(tokenizer: Tokenizer, max_length: int) -> dict[str, Any]:
    added = {tokenizer.ids[token.content]: asdict(token) for token in tokenizer.added}
    return {
        "tokenizer_class": "BertTokenizer",
        "do_lower_case": tokenizer.normalization.lowercase,
        "strip_accents": tokenizer.normalization.strip_accents,
        "tokenize_chinese_chars": tokenizer.normalization.split_chinese,
        "model_max_length": max_length,
        **({"added_tokens_decoder": added} if added else {}),
    }
