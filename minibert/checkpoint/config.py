"""config.json, both ways: the encoder's sizes, and the head of a fine-tuned model.

What `transformers` has no setting for is in the file's "minibert" section.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import MinibertError
from ..model.config import ACTIVATIONS, Config
from ..model.modern import ModernConfig
from .families import BERT, FAMILIES, TITLES, Family, family_of, unused_positions
from .hub import Source
from .modern import modern_settings, with_modern_settings
from .settings import JSON, Settings

FORMAT_VERSION = 3  # the newest that is read

# Fields of `Config`, by the kind of value that they hold.
SIZES = ("vocab_size", "hidden_size", "layers", "heads", "feed_forward_size", "max_positions", "segments")
FRACTIONS = ("hidden_dropout", "attention_dropout", "classifier_dropout", "norm_epsilon")
SPECIAL_TOKENS = ("pad", "bos", "eos", "cls", "sep")

UNSUPPORTED = (
    "is_causal",
    "add_cross_attention",
    "pruned_heads",
    "auto_map",
    "quantization_config",
    "transformers_weights",
)
ACTIVATION_ALIASES = {"gelu_python": "gelu", "gelu_fast": "gelu_new", "gelu_pytorch_tanh": "gelu_new", "swish": "silu"}

# Far above any real model's, but low enough that building the model, to compare it with the weights, is quick.
MAX_LAYERS = 1000
MAX_LABELS = 1_000_000
MAX_SIZE = 100_000_000

# A class of `transformers` is named by its family and then its head, as RobertaForMaskedLM is.
PRETRAINING_ARCHITECTURES = ("Model", "ForPreTraining", "ForMaskedLM", "ForNextSentencePrediction")
# The kinds of head that `transformers` has, and its class for each.
ARCHITECTURES = {
    "classify": "ForSequenceClassification",
    "regress": "ForSequenceClassification",
    "tag": "ForTokenClassification",
    "answer": "ForQuestionAnswering",
}
SINGLE_LABEL = "single_label_classification"
MULTI_LABEL = "multi_label_classification"
REGRESSION = "regression"


class Head(NamedTuple):
    """What a fine-tuned model's last layer gives. A model's digest includes these fields, in this order."""

    kind: str  # the kind of task, such as "classify"
    outputs: list[str]  # a name for each logit
    multi_label: bool = False
    is_plain: bool = True  # False if it needs a pooling or an input that `transformers` does not have

    @property
    def is_hidden(self) -> bool:
        """Whether `transformers` opens the model only as an encoder, because it would not give our answers."""
        return not self.is_plain or self.kind not in ARCHITECTURES


def read_config_json(source: Source) -> Settings:
    """The whole file, unless it is from a later release."""
    config_json = Settings(source.name, "config.json", source.read_json(source.require("config.json")))
    version = config_json.section("minibert").read("format_version", int, FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise MinibertError(
            f"cannot open {source.name}: it has format {version}, and this minibert reads up to {FORMAT_VERSION}: "
            "upgrade"
        )
    return config_json


def make_config_json(config: Config, head: Head | None, minibert_section: Mapping[str, object]) -> JSON:
    """The whole file. A hidden head is described in the minibert section, where `transformers` does not look."""
    section = dict(minibert_section)
    family = family_of(config)
    if head is None:
        architecture = {"architectures": [family.class_name + ("ForPreTraining" if family.has_nsp else "ForMaskedLM")]}
    elif head.is_hidden:
        architecture = {"architectures": [f"{family.class_name}Model"]}
        section["head"] = _head_to_json(head, family)
    else:
        architecture = _head_to_json(head, family)
    return {**architecture, **config_to_json(config), "minibert": section}


def config_from_json(config_json: Settings) -> Config:
    family = _read_family(config_json)
    config_json.expect(**family.fixed)
    config_json.expect_unset(*UNSUPPORTED)
    keys = dict(family.keys)
    for field, key in family.keys.items():
        keys[field] = next((alias for alias in config_json if family.aliases.get(alias) == key), key)
    if keys["hidden_size"] not in config_json:
        raise MinibertError(f"cannot open {config_json.model}: its config.json does not describe a {family.title}")

    values = {field: _read_field(config_json, key, field, family) for field, key in keys.items()}
    if values["hidden_size"] % values["heads"]:
        raise config_json.refusal(keys["heads"], f"it must divide the {keys['hidden_size']} of {values['hidden_size']}")
    config = replace(family.usual, **values)
    if family is not BERT:  # What is written of a BERT is part of its digest, and so cannot grow.
        config = replace(config, special_ids=_read_special_ids(config_json, config))
    if isinstance(config, ModernConfig):
        config = with_modern_settings(config, config_json)

    positions = config.max_positions - unused_positions(config)
    if positions < 1:
        raise config_json.refusal("pad_token_id", "the positions that follow it are beyond max_position_embeddings")
    return replace(config, max_positions=positions)


def config_to_json(config: Config) -> JSON:
    family = family_of(config)
    stored = replace(config, max_positions=config.max_positions + unused_positions(config))
    if family.usual.classifier_dropout is not None:  # Such a family has no way to say "as the other layers".
        stored = replace(stored, classifier_dropout=config.head_dropout)
    values = {key: getattr(stored, field) for field, key in family.keys.items()}
    content = {"model_type": config.family, **family.fixed}
    content |= {key: value for key, value in values.items() if value is not None}
    if family is not BERT:  # Without these, `transformers` would assume the ids of the family's first vocabulary.
        content |= {f"{token}_token_id": dict(config.special_ids).get(token) for token in SPECIAL_TOKENS}
    if isinstance(config, ModernConfig):
        content |= modern_settings(config)
    return content


def _read_family(config_json: Settings) -> Family:
    model_type = config_json.read("model_type", str, BERT.usual.family)
    if model_type not in FAMILIES:
        raise config_json.refusal("model_type", f"minibert runs only {TITLES}: choose another model")
    return FAMILIES[model_type]


def _read_field(config_json: Settings, key: str, field: str, family: Family) -> Any:
    """The value of one of `Config`'s fields."""
    usual = getattr(family.usual, field)
    if field in SIZES:
        return _read_count(config_json, key, usual, MAX_LAYERS if field == "layers" else MAX_SIZE)
    if field in FRACTIONS:
        fraction = config_json.read(key, float, usual)
        if fraction is not None and not 0 <= fraction < 1:
            raise config_json.refusal(key, "it must be at least 0 and below 1")
        return fraction
    choices = family.poolings if field == "pooling" else tuple(ACTIVATIONS)
    choice = config_json.read(key, str, usual)
    choice = ACTIVATION_ALIASES.get(choice, choice)
    if choice not in choices:
        raise config_json.refusal(key, f"minibert has only {', '.join(choices)}")
    return choice


def _read_special_ids(config_json: Settings, usual: Config) -> tuple[tuple[str, int], ...]:
    """Only the padding's can change an answer, by moving the positions. The others are just handed on."""
    ids = {token: config_json.get(f"{token}_token_id", dict(usual.special_ids).get(token)) for token in SPECIAL_TOKENS}
    stated = {token: value for token, value in ids.items() if type(value) is int and value >= 0}
    if family_of(usual).counts_from_padding and "pad" not in stated:
        raise config_json.refusal("pad_token_id", "it must be a token's id, since positions are counted from it")
    return tuple(stated.items())


def head_from_json(config_json: Settings) -> Head | None:
    """None for a model that is not fine-tuned, or is for a task that minibert does not have."""
    hidden = config_json.section("minibert").section("head")
    if not hidden:
        return _read_head(config_json)
    if kind := hidden.read("kind", str):
        return Head(kind, _read_outputs(hidden), hidden.read("multi_label", bool, False), is_plain=False)
    head = _read_head(hidden)
    return head._replace(is_plain=False) if head else None


def foreign_head(config_json: Settings) -> str | None:
    """The architecture of a model whose head is of a kind that minibert lacks, such as BertForMultipleChoice."""
    known = (*ARCHITECTURES.values(), *PRETRAINING_ARCHITECTURES)
    names = config_json.read("architectures", list, [])
    return next((name for name in names if _without_family(name) not in known), None)


def architectures_of(settings: Settings) -> list[str]:
    """The classes that the file names, each without its family: "ForMaskedLM", or "Model" for a bare encoder."""
    return [_without_family(name) for name in settings.read("architectures", list, [])]


def _without_family(architecture: object) -> str:
    """Any family's name may stand there, since `transformers` itself goes by the model_type."""
    name = str(architecture)
    for family in FAMILIES.values():
        name = name.removeprefix(family.class_name)
    return name


def _read_head(settings: Settings) -> Head | None:
    """A head of a kind that `transformers` has, in that library's terms."""
    architectures = architectures_of(settings)
    if ARCHITECTURES["tag"] in architectures:
        return Head("tag", _read_outputs(settings))
    if ARCHITECTURES["answer"] in architectures:
        return Head("answer", ["start", "end"])
    if ARCHITECTURES["classify"] not in architectures:
        return None

    outputs = _read_outputs(settings)
    problem_type = settings.read("problem_type", str, SINGLE_LABEL)
    if problem_type not in (SINGLE_LABEL, MULTI_LABEL, REGRESSION):
        raise settings.refusal("problem_type", f"it must be one of {SINGLE_LABEL}, {MULTI_LABEL}, {REGRESSION}")
    if problem_type == MULTI_LABEL:
        return Head("classify", outputs, multi_label=True)
    if problem_type == REGRESSION or len(outputs) == 1:  # A softmax over one logit would always give 1.
        return Head("regress", outputs)
    return Head("classify", outputs)


def _head_to_json(head: Head, family: Family) -> JSON:
    id2label = dict(enumerate(head.outputs))
    if head.kind not in ARCHITECTURES:
        return {"kind": head.kind, "multi_label": head.multi_label, "id2label": id2label}

    content: JSON = {"architectures": [family.class_name + ARCHITECTURES[head.kind]]}
    if head.kind == "regress":
        content["problem_type"] = REGRESSION
    elif head.kind == "classify":
        content["problem_type"] = MULTI_LABEL if head.multi_label else SINGLE_LABEL
    content["id2label"] = id2label
    content["label2id"] = {label: index for index, label in id2label.items()}
    return content


def _read_outputs(settings: Settings) -> list[str]:
    """The name of each logit. Where the file says nothing, `transformers` has two, called LABEL_0 and LABEL_1."""
    id2label = settings.read("id2label", dict, {})
    count = _read_count(settings, "num_labels", len(id2label) or 2, MAX_LABELS)
    ids = [str(index) for index in range(count)]
    if not id2label:
        return [f"LABEL_{index}" for index in ids]
    if id2label.keys() != set(ids):
        reason = f"its keys must be the ids from 0 to {count - 1}"
        if "num_labels" in settings:
            reason += ", as num_labels says"
        raise settings.refusal("id2label", reason)
    return [id2label[index] for index in ids]


def _read_count(settings: Settings, key: str, default: int, limit: int) -> int:
    count = settings.read(key, int, default)
    if not 1 <= count <= limit:
        raise settings.refusal(key, f"it must be from 1 to {limit:,}")
    return count
