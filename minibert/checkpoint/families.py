"""BERT's family, as `transformers` stores it: for each member, the names of its settings and of its tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..model.config import Config
from ..model.modern import ModernConfig


@dataclass(frozen=True)
class Family:
    title: str
    class_name: str  # how the names of its classes begin in `transformers`
    usual: Config  # what a config.json means by the settings that it leaves out
    keys: Mapping[str, str]  # the fields of `Config` that config.json can set, and their keys there
    fixed: Mapping[str, object]  # With other values for these, the same tensors would compute something else.
    prefix: str  # before the encoder's tensors, unless the file is that of a bare encoder
    layer: str  # before a layer's number
    layer_modules: Mapping[str, str]  # each module of a layer, and the stored modules that make it up
    modules: Mapping[str, str]  # the same for the other modules
    decoder: str  # the MLM head's last layer, whose matrix is the word embeddings
    last_layers: Mapping[str, str]  # by the kind of task, where that layer is not stored as "classifier"
    aliases: Mapping[str, str] = field(default_factory=dict)  # keys that stand for other keys, and win over them
    poolings: tuple[str, ...] = ("cls",)  # that its classifier can have in `transformers`
    has_nsp: bool = False  # Without NSP, nothing pretrains BERT's pooler either.
    counts_from_padding: bool = False  # whether the first position is the one after the padding token's id


BERT = Family(
    title="BERT",
    class_name="Bert",
    usual=Config(),
    keys={
        "vocab_size": "vocab_size",
        "hidden_size": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "feed_forward_size": "intermediate_size",
        "max_positions": "max_position_embeddings",
        "segments": "type_vocab_size",
        "hidden_dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "classifier_dropout": "classifier_dropout",
        "norm_epsilon": "layer_norm_eps",
        "activation": "hidden_act",
    },
    fixed={"position_embedding_type": "absolute", "is_decoder": False},
    prefix="bert.",
    layer="bert.encoder.layer.",
    layer_modules={
        "attention.qkv": "attention.self.query attention.self.key attention.self.value",
        "attention.output": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "feed_forward.expand": "intermediate.dense",
        "feed_forward.contract": "output.dense",
        "feed_forward_norm": "output.LayerNorm",
    },
    modules={
        "encoder.embeddings.word": "bert.embeddings.word_embeddings",
        "encoder.embeddings.position": "bert.embeddings.position_embeddings",
        "encoder.embeddings.segment": "bert.embeddings.token_type_embeddings",
        "encoder.embeddings.norm": "bert.embeddings.LayerNorm",
        "pooler.dense": "bert.pooler.dense",
        "mlm": "cls.predictions",
        "mlm.dense": "cls.predictions.transform.dense",
        "mlm.norm": "cls.predictions.transform.LayerNorm",
    },
    decoder="cls.predictions.decoder",
    last_layers={"answer": "qa_outputs"},
    has_nsp=True,
)

DISTILBERT = Family(
    title="DistilBERT",
    class_name="DistilBert",
    usual=Config(family="distilbert", layers=6, segments=0, pooler_activation="relu", classifier_dropout=0.2),
    keys={
        "vocab_size": "vocab_size",
        "hidden_size": "dim",
        "layers": "n_layers",
        "heads": "n_heads",
        "feed_forward_size": "hidden_dim",
        "max_positions": "max_position_embeddings",
        "hidden_dropout": "dropout",
        "attention_dropout": "attention_dropout",
        "classifier_dropout": "seq_classif_dropout",
        "activation": "activation",
    },
    aliases={"hidden_size": "dim", "num_hidden_layers": "n_layers", "num_attention_heads": "n_heads"},
    fixed={},
    prefix="distilbert.",
    layer="distilbert.transformer.layer.",
    layer_modules={
        "attention.qkv": "attention.q_lin attention.k_lin attention.v_lin",
        "attention.output": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "feed_forward.expand": "ffn.lin1",
        "feed_forward.contract": "ffn.lin2",
        "feed_forward_norm": "output_layer_norm",
    },
    modules={
        "encoder.embeddings.word": "distilbert.embeddings.word_embeddings",
        "encoder.embeddings.position": "distilbert.embeddings.position_embeddings",
        "encoder.embeddings.norm": "distilbert.embeddings.LayerNorm",
        "pooler.dense": "pre_classifier",
        "mlm": "vocab_projector",
        "mlm.dense": "vocab_transform",
        "mlm.norm": "vocab_layer_norm",
    },
    decoder="vocab_projector",
    last_layers={"answer": "qa_outputs"},
)

ROBERTA = replace(
    BERT,
    title="RoBERTa",
    class_name="Roberta",
    usual=Config(family="roberta", vocab_size=50265, mlm_activation="gelu", special_ids=(("pad", 1),)),
    counts_from_padding=True,
    has_nsp=False,
    prefix="roberta.",
    layer="roberta.encoder.layer.",
    modules={
        "encoder.embeddings.word": "roberta.embeddings.word_embeddings",
        "encoder.embeddings.position": "roberta.embeddings.position_embeddings",
        "encoder.embeddings.segment": "roberta.embeddings.token_type_embeddings",
        "encoder.embeddings.norm": "roberta.embeddings.LayerNorm",
        "pooler.dense": "classifier.dense",  # A file may have a roberta.pooler too, which no task uses.
        "mlm": "lm_head",
        "mlm.dense": "lm_head.dense",
        "mlm.norm": "lm_head.layer_norm",
    },
    decoder="lm_head.decoder",
    last_layers={"classify": "classifier.out_proj", "regress": "classifier.out_proj", "answer": "qa_outputs"},
)

XLM_ROBERTA = replace(
    ROBERTA,
    title="XLM-R",
    class_name="XLMRoberta",
    usual=replace(ROBERTA.usual, family="xlm-roberta", vocab_size=30522),
)

MODERNBERT = Family(
    title="ModernBERT",
    class_name="ModernBert",
    usual=ModernConfig(pooling="cls", classifier_dropout=0.0),
    keys={
        "vocab_size": "vocab_size",
        "hidden_size": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "feed_forward_size": "intermediate_size",
        "max_positions": "max_position_embeddings",
        "hidden_dropout": "mlp_dropout",
        "attention_dropout": "attention_dropout",
        "classifier_dropout": "classifier_dropout",
        "norm_epsilon": "norm_eps",
        "activation": "hidden_activation",
        "pooler_activation": "classifier_activation",
        "pooling": "classifier_pooling",
    },
    fixed={"attention_bias": False, "mlp_bias": False, "norm_bias": False, "classifier_bias": False},
    poolings=("cls", "mean"),
    prefix="model.",
    layer="model.layers.",
    layer_modules={
        "attention_norm": "attn_norm",
        "attention.qkv": "attn.Wqkv",
        "attention.output": "attn.Wo",
        "feed_forward_norm": "mlp_norm",
        "feed_forward.expand": "mlp.Wi",
        "feed_forward.contract": "mlp.Wo",
    },
    modules={
        "encoder.embeddings.word": "model.embeddings.tok_embeddings",
        "encoder.embeddings.norm": "model.embeddings.norm",
        "encoder.norm": "model.final_norm",
        "pooler.dense": "head.dense",  # One stored head serves every task, so a new classifier starts from MLM's.
        "pooler.norm": "head.norm",
        "mlm": "decoder",
        "mlm.head.dense": "head.dense",
        "mlm.head.norm": "head.norm",
    },
    decoder="decoder",
    last_layers={},
)

# By the model_type in config.json.
FAMILIES = {family.usual.family: family for family in (BERT, DISTILBERT, ROBERTA, XLM_ROBERTA, MODERNBERT)}
TITLES = ", ".join(family.title for family in FAMILIES.values())


def family_of(config: Config) -> Family:
    return FAMILIES[config.family]


def unused_positions(config: Config) -> int:
    """How many rows of the stored table of positions come before the first token's. They are dropped as it is read."""
    return dict(config.special_ids)["pad"] + 1 if family_of(config).counts_from_padding else 0


def with_pooling(config: Config, pooling: str) -> Config:
    """The config that makes `transformers` pool in this way; or the same one, if none can."""
    return replace(config, pooling=pooling) if pooling in family_of(config).poolings else config
