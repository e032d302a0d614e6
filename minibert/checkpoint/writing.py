"""Save a model folder that `transformers` opens too."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from ..errors import MinibertError, argument
from ..model.config import Config
from ..text.wordpiece import Tokenizer
from . import names
from .atomic import replacing
from .reading import FORMAT_VERSION


def check_output(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or that holds something of the user's."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise MinibertError(f"{nearest} is a file, so the model cannot be saved in {folder}: choose another folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise MinibertError(f"{nearest} is not writable: choose another folder")
    if not overwrite and folder.exists() and any(path.name != ".saving" for path in folder.iterdir()):
        raise MinibertError(f"{folder} is not empty: choose another folder, or pass {argument('overwrite', True)}")


def write_model(
    folder: Path,
    weights: Mapping[str, Tensor],
    config: Config,
    tokenizer: Tokenizer,
    ours: Mapping[str, Any],
    head: tuple[list[str], bool] | None = None,
) -> None:
    """`head` is a classifier's output names and whether it is multi-label; without it, a pre-training model."""
    tensors = {}
    for name, tensor in weights.items():
        stored = names.stored_names(name)
        parts = tensor.detach().cpu().chunk(len(stored))
        # safetensors refuses tensors that share memory, as Q, K and V do here.
        tensors.update({key: part.clone() if len(parts) > 1 else part for key, part in zip(stored, parts, strict=True)})
    files = {
        "config.json": {
            **(names.head_to_json(*head) if head else {"architectures": ["BertForPreTraining"]}),
            **names.config_to_json(config),
            "minibert": {"format_version": FORMAT_VERSION, **ours},
        },
        "tokenizer_config.json": {
            "tokenizer_class": "BertTokenizer",
            "do_lower_case": tokenizer.normalization.lowercase,
            "strip_accents": tokenizer.normalization.strip_accents,
            "tokenize_chinese_chars": tokenizer.normalization.split_chinese,
            "model_max_length": config.max_positions,
        },
    }
    with replacing(folder) as staging:
        save_file(tensors, staging / "model.safetensors", metadata={"format": "pt"})
        (staging / "vocab.txt").write_text("\n".join(tokenizer.vocabulary) + "\n", encoding="utf-8", newline="\n")
        for name, content in files.items():
            text = json.dumps(content, indent=2, default=lambda number: number.item())  # NumPy's, from a grid search
            (staging / name).write_text(text + "\n", encoding="utf-8")
    # An overwritten model's, which `transformers` would prefer to the new vocab.txt.
    (folder / "tokenizer.json").unlink(missing_ok=True)
