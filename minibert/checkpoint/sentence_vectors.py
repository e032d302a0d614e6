"""How a `sentence-transformers` checkpoint makes one vector of a text, read from that library's own files."""

import json
from typing import NamedTuple

from ..errors import MinibertError
from ..text.inputs import Text
from .config import architectures_of
from .hub import SENTENCE_MODULES, Source
from .settings import JSON, Settings

POOLINGS = {"cls": "cls", "lasttoken": "sep", "mean": "mean", "max": "max"}  # that library's names, and ours
# A file names its pooling, or has a flag for each, such as "pooling_mode_mean_tokens".
FLAG_PREFIX = "pooling_mode_"
FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


class VectorRecipe(NamedTuple):
    """How a model was trained to make a text's vector."""

    pooling: str | None = None  # None for a model that was not
    normalize: bool = False
    max_length: int | None = None
    refusal: str = ""  # why minibert cannot make this model's vectors
    lowercase: bool = False  # before tokenizing, whatever the tokenizer does

    def prepared(self, text: Text) -> Text:
        if not self.lowercase:
            return text
        return text.lower() if isinstance(text, str) else (text[0].lower(), text[1].lower())

    def to_json(self) -> JSON:
        content = self._asdict()
        if not self.lowercase:  # This goes into the digest by which a stopped run knows its model, so it stays as is.
            del content["lowercase"]
        return content


def read_recipe(source: Source, config_json: Settings) -> VectorRecipe:
    """A recipe that cannot be followed is no error yet, because the encoder still serves for everything else."""
    try:
        if saved := config_json.section("minibert").section("vectors"):
            return VectorRecipe(
                pooling=saved.read("pooling", str),
                normalize=saved.read("normalize", bool, False),
                max_length=saved.read("max_length", int),
                refusal=saved.read("refusal", str, ""),
                lowercase=saved.read("lowercase", bool, False),
            )
        if path := source.find(SENTENCE_MODULES):
            return _from_modules(source, json.loads(source.read_text(path)))
        is_bare_encoder = architectures_of(config_json) in ([], ["Model"])
        if is_bare_encoder:  # as are that library's models, whose other files `transformers` does not fetch
            source.check_fetched(SENTENCE_MODULES)
        return VectorRecipe()
    except MinibertError as error:
        return VectorRecipe(refusal=str(error))
    except (ValueError, LookupError, TypeError, AttributeError):
        return VectorRecipe(refusal=f"the {SENTENCE_MODULES} of {source.public_name} is damaged")


def _from_modules(source: Source, modules: list[JSON]) -> VectorRecipe:
    model = source.public_name  # A refusal is saved with the model, so it holds no local path.
    classes = [module["type"].split(".")[-1] for module in modules]
    if classes not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise MinibertError(f"the {SENTENCE_MODULES} of {model} has {', '.join(classes)}, not only a pooling")

    pooling_file = f"{modules[1]['path']}/config.json"
    mode = _pooling_mode(source.read_json(source.require(pooling_file)))
    if mode not in POOLINGS:
        raise MinibertError(f"the {pooling_file} of {model} pools by {mode!r}, which minibert does not")

    def read(filename: str) -> Settings:
        return Settings(model, filename, source.read_settings(filename))

    encoder = read("sentence_bert_config.json")
    recipe = VectorRecipe(
        normalize="Normalize" in classes,
        max_length=encoder.read("max_seq_length", int),
        lowercase=encoder.read("do_lower_case", bool, False),
    )
    library = read("config_sentence_transformers.json")
    try:
        library.expect_unset("default_prompt_name", "truncate_dim", reason="minibert does not apply that")
    except MinibertError as error:  # A user who then names a pooling still gets the rest of the recipe.
        return recipe._replace(refusal=str(error))
    return recipe._replace(pooling=POOLINGS[mode])


def _pooling_mode(pooling: JSON) -> str:
    """The pooling's name; or for several poolings side by side, their names with + between them."""
    modes = pooling.get("pooling_mode")
    if not modes:
        flags = [key.removeprefix(FLAG_PREFIX) for key in pooling if key.startswith(FLAG_PREFIX) and pooling[key]]
        modes = [FLAGS.get(flag, flag) for flag in flags]
    return modes if isinstance(modes, str) else "+".join(modes)
