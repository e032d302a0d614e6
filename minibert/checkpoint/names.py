"""From the name of a network's weight to the names under which `transformers` stores it, by a family's table."""

from .families import BERT, Family

HIDDEN_PREFIX = "minibert."  # before the tensors of a head that `transformers` must not use
NSP = "cls.seq_relationship"
WORD_EMBEDDINGS = "encoder.embeddings.word.weight"
POSITION_EMBEDDINGS = "encoder.embeddings.position.weight"
ENCODER_PARTS = ("embeddings.", "encoder.", "pooler.", "transformer.", "layers.", "final_norm.")
# Some of BERT's files also hold these, which only repeat other tensors or count the positions.
REDUNDANT = {f"{BERT.decoder}.weight", f"{BERT.decoder}.bias", "bert.embeddings.position_ids"}


def stored_names(name: str, family: Family = BERT, kind: str = "") -> list[str]:
    """The stored tensors that make up one weight: three for Q, K and V, otherwise one. `kind` is that of the task."""
    module, parameter = name.rsplit(".", 1)
    if module.startswith("encoder.layers."):
        number, part = module.removeprefix("encoder.layers.").split(".", 1)
        return [f"{family.layer}{number}.{stored}.{parameter}" for stored in family.layer_modules[part].split()]
    modules = {**family.modules, "nsp": NSP, "classifier": family.last_layers.get(kind, "classifier")}
    return [f"{modules[module]}.{parameter}"]


def standard_name(stored: str, family: Family) -> str:
    """A stored tensor's name as the table spells it. Google's files say gamma and beta, as TensorFlow did."""
    name = stored.removeprefix(HIDDEN_PREFIX)
    name = name.replace("LayerNorm.gamma", "LayerNorm.weight")
    name = name.replace("LayerNorm.beta", "LayerNorm.bias")
    if name.startswith(ENCODER_PARTS):  # The file is that of a bare encoder.
        return family.prefix + name
    return name
