"""The files that make up a model folder."""

import json
from pathlib import Path

from .atomic import current

FORMAT_VERSION = 2  # the newest that is read; `writing.py` gives a folder the oldest that describes it
WRITTEN = ("config.json", "model.safetensors", "vocab.txt", "tokenizer_config.json")
MORE_TOKENIZER_FILES = ("tokenizer.json", "added_tokens.json", "special_tokens_map.json")
SENTENCE_MODULES = "modules.json"  # marks a checkpoint of sentence-transformers
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# Not read here, but `transformers` would take them for the tokenizer, or apply them to the weights.
READ_BY_TRANSFORMERS = ("tokenizer.model", "tiktoken.model", "tekken.json", "adapter_config.json")


def model_files(folder: Path) -> list[str]:
    """The names under which either library looks for a part of a model in this folder. config.json is first."""
    shards = [*folder.glob("model-*-of-*.safetensors"), *folder.glob("pytorch_model-*-of-*.bin")]
    names = [*WRITTEN, *MORE_TOKENIZER_FILES, *WEIGHT_FILES, *READ_BY_TRANSFORMERS, *(path.name for path in shards)]
    return list(dict.fromkeys(names))


def holds_model(folder: Path) -> bool:
    """Whether these files are a model's, even a damaged one's, and not just the user's files of the same names."""
    has_weights = any(current(folder, name) for name in WEIGHT_FILES)
    try:
        config = json.loads((current(folder, "config.json") or folder / "config.json").read_bytes())
    except (OSError, ValueError):
        return has_weights and current(folder, "tokenizer_config.json") is not None
    if not isinstance(config, dict):
        return False
    return (
        "model_type" in config
        and "minibert" in config
        or has_weights
        and bool({"model_type", "hidden_size"} & {*config})
    )
