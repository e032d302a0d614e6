"""Our names for settings and tensors, and those of `transformers`."""

import re
from typing import Any

from ..model.config import ACTIVATIONS, Config

SETTINGS = {
    "vocab_size": "vocab_size",
    "hidden_size": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "feed_forward_size": "intermediate_size",
    "max_positions": "max_position_embeddings",
    "segments": "type_vocab_size",
    "hidden_dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "norm_epsilon": "layer_norm_eps",
}
# Settings with which the same tensors would compute something other than BERT.
FIXED = {"model_type": "bert", "position_embedding_type": "absolute", "is_decoder": False}
SAME_ACTIVATION = {"gelu_python": "gelu", "gelu_fast": "gelu_new", "gelu_pytorch_tanh": "gelu_new", "swish": "silu"}

MODULES = {
    "encoder.embeddings.word": "bert.embeddings.word_embeddings",
    "encoder.embeddings.position": "bert.embeddings.position_embeddings",
    "encoder.embeddings.segment": "bert.embeddings.token_type_embeddings",
    "encoder.embeddings.norm": "bert.embeddings.LayerNorm",
    "pooler.dense": "bert.pooler.dense",
    "mlm": "cls.predictions",
    "mlm.dense": "cls.predictions.transform.dense",
    "mlm.norm": "cls.predictions.transform.LayerNorm",
    "nsp": "cls.seq_relationship",
    "classifier": "classifier",
}
LAYER_MODULES = {
    "attention.qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "attention.output": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "feed_forward.expand": ["intermediate.dense"],
    "feed_forward.contract": ["output.dense"],
    "feed_forward_norm": ["output.LayerNorm"],
}


def stored_names(ours: str) -> list[str]:
    """The stored tensors that make up one of ours: three for Q, K and V, otherwise one."""
    module, kind = ours.rsplit(".", 1)
    if layer := re.fullmatch(r"encoder\.layers\.(\d+)\.(.+)", module):
        return [f"bert.encoder.layer.{layer[1]}.{name}.{kind}" for name in LAYER_MODULES[layer[2]]]
    return [f"{MODULES[module]}.{kind}"]


def standard_name(stored: str) -> str:
    """Older files say gamma and beta, and a bare encoder has no "bert." before its names."""
    name = stored.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
    return f"bert.{name}" if name.startswith(("embeddings.", "encoder.", "pooler.")) else name


def config_from_json(stored: dict[str, Any]) -> Config:
    for key, value in FIXED.items():
        if stored.get(key, value) != value:
            raise ValueError(f"its {key} is {stored[key]!r}, and minibert runs only BERT, where it is {value!r}")
    if "hidden_size" not in stored:
        raise ValueError("its config.json does not describe a BERT")
    settings = {ours: stored[theirs] for ours, theirs in SETTINGS.items() if theirs in stored}
    for ours, value in settings.items():
        is_size = isinstance(getattr(Config, ours), int)
        if not isinstance(value, int if is_size else int | float) or not (value > 0 if is_size else 0 <= value < 1):
            raise ValueError(f"its config.json gives {SETTINGS[ours]} as {value!r}")
    activation = stored.get("hidden_act", "gelu")
    if SAME_ACTIVATION.get(activation, activation) not in ACTIVATIONS:
        raise ValueError(f"its hidden_act is {activation!r}, and minibert has only {', '.join(ACTIVATIONS)}")
    return Config(**settings, activation=SAME_ACTIVATION.get(activation, activation))


def config_to_json(config: Config) -> dict[str, Any]:
    sizes = {theirs: getattr(config, ours) for ours, theirs in SETTINGS.items()}
    return {**FIXED, "hidden_act": config.activation, **sizes}


def head_to_json(outputs: list[str], multi_label: bool) -> dict[str, Any]:
    return {
        "architectures": ["BertForSequenceClassification"],
        "problem_type": "multi_label_classification" if multi_label else "single_label_classification",
        "id2label": dict(enumerate(outputs)),
        "label2id": {name: index for index, name in enumerate(outputs)},
    }


def head_from_json(stored: dict[str, Any]) -> tuple[list[str], bool] | None:
    """A sequence classifier's output names, and whether it is multi-label; None for any other model."""
    if "BertForSequenceClassification" not in (stored.get("architectures") or []):
        return None
    names = stored.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}  # left out where it is this default
    if stored.get("problem_type") == "regression" or len(names) < 2 and "minibert" not in stored:
        return None
    return [names[key] for key in sorted(names, key=int)], stored.get("problem_type") == "multi_label_classification"
