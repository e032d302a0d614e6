"""Our names for settings and tensors, and those of `transformers`."""

import re
from typing import Any

from ..errors import MinibertError
from ..model.config import ACTIVATIONS, Config
from .settings import Settings

SIZES = {
    "vocab_size": "vocab_size",
    "hidden_size": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "feed_forward_size": "intermediate_size",
    "max_positions": "max_position_embeddings",
    "segments": "type_vocab_size",
}
FRACTIONS = {
    "hidden_dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "classifier_dropout": "classifier_dropout",
    "norm_epsilon": "layer_norm_eps",
}
# Far above any real model's, but low enough that building the model, to compare it with the weights, is quick.
MAX_LAYERS, MAX_LABELS, MAX_SIZE = 1000, 1_000_000, 100_000_000
# Settings with which the same tensors would compute something other than BERT.
FIXED = {"model_type": "bert", "position_embedding_type": "absolute", "is_decoder": False}
UNSET = ("add_cross_attention", "pruned_heads", "auto_map", "quantization_config", "transformers_weights")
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
HIDDEN = "minibert."  # before the tensors of a head that `transformers` must not use
MLM_OUTPUT = "cls.predictions.decoder.weight"
# Some files hold these, which repeat other tensors or just count.
REDUNDANT = {MLM_OUTPUT, "cls.predictions.decoder.bias", "bert.embeddings.position_ids"}


def stored_names(ours: str) -> list[str]:
    """The stored tensors that make up one of ours: three for Q, K and V, otherwise one."""
    module, kind = ours.rsplit(".", 1)
    if layer := re.fullmatch(r"encoder\.layers\.(\d+)\.(.+)", module):
        return [f"bert.encoder.layer.{layer[1]}.{name}.{kind}" for name in LAYER_MODULES[layer[2]]]
    return [f"{MODULES[module]}.{kind}"]


def standard_name(stored: str) -> str:
    """Older files say gamma and beta, and a bare encoder has no "bert." before its names."""
    name = (
        stored.removeprefix(HIDDEN)
        .replace("LayerNorm.gamma", "LayerNorm.weight")
        .replace("LayerNorm.beta", "LayerNorm.bias")
    )
    return f"bert.{name}" if name.startswith(("embeddings.", "encoder.", "pooler.")) else name


def config_from_json(stored: Settings) -> Config:
    stored.expect(FIXED | dict.fromkeys(UNSET))
    if "hidden_size" not in stored:
        raise MinibertError(f"cannot open {stored.model}: its config.json does not describe a BERT")
    values = {}
    for ours, theirs in SIZES.items():
        values[ours] = read_count(stored, theirs, getattr(Config, ours), MAX_LAYERS if ours == "layers" else MAX_SIZE)
    if values["hidden_size"] % values["heads"]:
        raise stored.refusal("num_attention_heads", f"it must divide the hidden_size of {values['hidden_size']}")
    for ours, theirs in FRACTIONS.items():
        values[ours] = stored.read(theirs, float, getattr(Config, ours))
        if not 0 <= (values[ours] or 0) < 1:
            raise stored.refusal(theirs, "it must be at least 0 and below 1")
    activation = stored.read("hidden_act", str, "gelu")
    if SAME_ACTIVATION.get(activation, activation) not in ACTIVATIONS:
        raise stored.refusal("hidden_act", f"minibert has only {', '.join(ACTIVATIONS)}")
    return Config(**values, activation=SAME_ACTIVATION.get(activation, activation))


def config_to_json(config: Config) -> dict[str, Any]:
    values = {theirs: getattr(config, ours) for ours, theirs in (SIZES | FRACTIONS).items()}
    return {**FIXED, "hidden_act": config.activation, **{key: each for key, each in values.items() if each is not None}}


def read_count(stored: Settings, key: str, default: int, limit: int) -> Any:
    value = stored.read(key, int, default)
    if not 1 <= value <= limit:
        raise stored.refusal(key, f"it must be from 1 to {limit:,}")
    return value
