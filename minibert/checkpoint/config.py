"""config.json, both ways: the encoder's sizes, and the head of a fine-tuned model.

What `transformers` has no setting for is in the file's "minibert" section.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ..errors import MinibertError
from ..model.config import ACTIVATIONS, Config
from .hub import Source
from .names import FRACTIONS, SIZES
from .settings import JSON, Settings

FORMAT_VERSION = 2  # the newest that is read

# With other values for these, the same tensors would compute something other than BERT.
FIXED = {"model_type": "bert", "position_embedding_type": "absolute", "is_decoder": False}
UNSUPPORTED = ("add_cross_attention", "pruned_heads", "auto_map", "quantization_config", "transformers_weights")
ACTIVATION_ALIASES = {"gelu_python": "gelu", "gelu_fast": "gelu_new", "gelu_pytorch_tanh": "gelu_new", "swish": "silu"}

# Far above any real model's, but low enough that building the model, to compare it with the weights, is quick.
MAX_LAYERS = 1000
MAX_LABELS = 1_000_000
MAX_SIZE = 100_000_000

PRETRAINING_ARCHITECTURES = ("BertModel", "BertForPreTraining", "BertForMaskedLM", "BertForNextSentencePrediction")
# The kinds of head that `transformers` has, and its class for each.
ARCHITECTURES = {
    "classify": "BertForSequenceClassification",
    "regress": "BertForSequenceClassification",
    "tag": "BertForTokenClassification",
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
    if head is None:
        architecture = {"architectures": ["BertForPreTraining"]}
    elif head.is_hidden:
        architecture = {"architectures": ["BertModel"]}
        section["head"] = _head_to_json(head)
    else:
        architecture = _head_to_json(head)
    return {**architecture, **config_to_json(config), "minibert": section}


def config_from_json(config_json: Settings) -> Config:
    config_json.expect(**FIXED)
    config_json.expect_unset(*UNSUPPORTED)
    if "hidden_size" not in config_json:
        raise MinibertError(f"cannot open {config_json.model}: its config.json does not describe a BERT")

    values: JSON = {}
    for field, key in SIZES.items():
        limit = MAX_LAYERS if field == "layers" else MAX_SIZE
        values[field] = _read_count(config_json, key, getattr(Config, field), limit)
    if values["hidden_size"] % values["heads"]:
        raise config_json.refusal("num_attention_heads", f"it must divide the hidden_size of {values['hidden_size']}")

    for field, key in FRACTIONS.items():
        fraction = config_json.read(key, float, getattr(Config, field))
        if fraction is not None and not 0 <= fraction < 1:
            raise config_json.refusal(key, "it must be at least 0 and below 1")
        values[field] = fraction

    activation = config_json.read("hidden_act", str, Config.activation)
    activation = ACTIVATION_ALIASES.get(activation, activation)
    if activation not in ACTIVATIONS:
        raise config_json.refusal("hidden_act", f"minibert has only {', '.join(ACTIVATIONS)}")
    return Config(**values, activation=activation)


def config_to_json(config: Config) -> JSON:
    values = {key: getattr(config, field) for field, key in (SIZES | FRACTIONS).items()}
    stated = {key: value for key, value in values.items() if value is not None}
    return {**FIXED, "hidden_act": config.activation, **stated}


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
    """The architecture of a model whose head is of a kind that minibert lacks, such as BertForQuestionAnswering."""
    known = (*ARCHITECTURES.values(), *PRETRAINING_ARCHITECTURES)
    return next((name for name in config_json.read("architectures", list, []) if name not in known), None)


def _read_head(settings: Settings) -> Head | None:
    """A head of a kind that `transformers` has, in that library's terms."""
    architectures = settings.read("architectures", list, [])
    if ARCHITECTURES["tag"] in architectures:
        return Head("tag", _read_outputs(settings))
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


def _head_to_json(head: Head) -> JSON:
    id2label = dict(enumerate(head.outputs))
    if head.kind not in ARCHITECTURES:
        return {"kind": head.kind, "multi_label": head.multi_label, "id2label": id2label}

    content: JSON = {"architectures": [ARCHITECTURES[head.kind]]}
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
