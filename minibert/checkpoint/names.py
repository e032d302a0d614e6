"""minibert's names for BERT's settings and tensors, beside the names under which `transformers` stores them."""

import re

# The fields of `Config`, and their keys in config.json.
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

# Each module of our networks, and the stored modules that make it up. {} stands for a layer's number.
MODULES = {
    "encoder.embeddings.word": ["bert.embeddings.word_embeddings"],
    "encoder.embeddings.position": ["bert.embeddings.position_embeddings"],
    "encoder.embeddings.segment": ["bert.embeddings.token_type_embeddings"],
    "encoder.embeddings.norm": ["bert.embeddings.LayerNorm"],
    "encoder.layers.{}.attention.qkv": [
        "bert.encoder.layer.{}.attention.self.query",
        "bert.encoder.layer.{}.attention.self.key",
        "bert.encoder.layer.{}.attention.self.value",
    ],
    "encoder.layers.{}.attention.output": ["bert.encoder.layer.{}.attention.output.dense"],
    "encoder.layers.{}.attention_norm": ["bert.encoder.layer.{}.attention.output.LayerNorm"],
    "encoder.layers.{}.feed_forward.expand": ["bert.encoder.layer.{}.intermediate.dense"],
    "encoder.layers.{}.feed_forward.contract": ["bert.encoder.layer.{}.output.dense"],
    "encoder.layers.{}.feed_forward_norm": ["bert.encoder.layer.{}.output.LayerNorm"],
    "pooler.dense": ["bert.pooler.dense"],
    "mlm": ["cls.predictions"],
    "mlm.dense": ["cls.predictions.transform.dense"],
    "mlm.norm": ["cls.predictions.transform.LayerNorm"],
    "nsp": ["cls.seq_relationship"],
    "classifier": ["classifier"],
}
LAYER_PREFIX = "bert.encoder.layer."
MLM_PREFIX = "cls.predictions."
HIDDEN_PREFIX = "minibert."  # before the tensors of a head that `transformers` must not use
WORD_EMBEDDINGS = "bert.embeddings.word_embeddings.weight"
MLM_OUTPUT = "cls.predictions.decoder.weight"
MLM_BIAS = "cls.predictions.bias"
MLM_OUTPUT_BIAS = "cls.predictions.decoder.bias"  # `transformers` ties it to that one, so a file may hold either
# Some files also hold these, which only repeat other tensors or count the positions.
REDUNDANT = {MLM_OUTPUT, MLM_OUTPUT_BIAS, "bert.embeddings.position_ids"}


def stored_names(name: str) -> list[str]:
    """The stored tensors that make up one weight of a network: three for Q, K and V, otherwise one."""
    module, parameter = name.rsplit(".", 1)
    numbers = re.findall(r"\d+", module)
    templates = MODULES[re.sub(r"\d+", "{}", module)]
    return [f"{template.format(*numbers)}.{parameter}" for template in templates]


def standard_name(stored: str) -> str:
    """A stored tensor's name as the table spells it. Google's files say gamma and beta, as TensorFlow did."""
    name = stored.removeprefix(HIDDEN_PREFIX)
    name = name.replace("LayerNorm.gamma", "LayerNorm.weight")
    name = name.replace("LayerNorm.beta", "LayerNorm.bias")
    if name.startswith(("embeddings.", "encoder.", "pooler.")):  # The file is that of a bare encoder.
        return f"bert.{name}"
    return name
