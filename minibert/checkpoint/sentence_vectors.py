"""How a `sentence-transformers` checkpoint makes one vector of a text, from that library's own files."""

import json
from typing import NamedTuple

from ..errors import MinibertError
from .hub import Source
from .layout import SENTENCE_MODULES
from .settings import Settings

POOLINGS = {"cls": "cls", "lasttoken": "sep", "mean": "mean", "max": "max"}
OLD_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}  # each once had a flag of its own
UNSET = ["default_prompt_name", "truncate_dim"]


class VectorRecipe(NamedTuple):
    pooling: str | None = None  # the one that it was trained with, if any
    normalize: bool = False
    max_length: int | None = None
    refusal: str = ""  # why this model's vectors cannot be made here; its encoder serves for all else


def read_recipe(source: Source, stored: Settings) -> VectorRecipe:
    try:
        if ours := stored.section("minibert").section("vectors"):
            kinds = {"pooling": str, "normalize": bool, "max_length": int, "refusal": str}
            return VectorRecipe(**{name: ours.read(name, kinds[name]) for name in kinds if name in ours})
        path = source.find(SENTENCE_MODULES)
        return _from_modules(source, json.loads(source.read_text(path))) if path else VectorRecipe()
    except MinibertError as error:
        return VectorRecipe(refusal=str(error))
    except (ValueError, LookupError, TypeError, AttributeError):
        return VectorRecipe(refusal=f"the {SENTENCE_MODULES} of {source.public_name} is damaged")


def _from_modules(source: Source, modules: list[dict]) -> VectorRecipe:
    def settings(file: str) -> Settings:
        path = source.find(file)
        return Settings(source.public_name, file, source.read_json(path) if path else {})

    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise MinibertError(
            f"the {SENTENCE_MODULES} of {source.public_name} has {', '.join(kinds)}, not only a pooling"
        )
    source.require(file := f"{modules[1]['path']}/config.json")
    pooling, text = settings(file), settings("sentence_bert_config.json")
    flags = [key.removeprefix("pooling_mode_") for key in pooling if key.startswith("pooling_mode_") and pooling[key]]
    modes = pooling.get("pooling_mode") or [OLD_FLAGS.get(flag, flag) for flag in flags]
    if (mode := modes if isinstance(modes, str) else "+".join(modes)) not in POOLINGS:
        raise MinibertError(f"the {file} of {source.public_name} pools by {mode!r}, which minibert does not")
    for file_settings, keys in ((text, ["do_lower_case"]), (settings("config_sentence_transformers.json"), UNSET)):
        for key in (key for key in keys if file_settings.get(key)):
            raise file_settings.refusal(key, "minibert does not apply that")
    return VectorRecipe(POOLINGS[mode], "Normalize" in kinds, text.read("max_seq_length", int))
