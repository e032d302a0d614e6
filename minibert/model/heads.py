"""What sits on the encoder: BERT's two pre-training tasks, a classifier and a tagger."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .batch import Batch
from .config import ACTIVATIONS, Config
from .encoder import Encoder
from .modern import ModernConfig, ModernEncoder, ModernHead, ModernMaskedLanguageHead

POOLINGS = ("cls", "sep", "mean", "max")


def pool(encoder: Encoder, batch: Batch, pooling: str) -> Tensor:
    """Encode a batch into one vector per sequence: [sequences, hidden]."""
    if pooling not in POOLINGS:
        raise ValueError(f"pooling must be one of {', '.join(POOLINGS)}, not {pooling!r}")
    if pooling in ("cls", "sep"):
        return encoder(batch, batch.first_rows if pooling == "cls" else batch.last_rows)
    x = encoder(batch)  # [tokens, hidden]
    pooled = x.new_zeros(len(batch.offsets) - 1, x.shape[1])
    reduction = "mean" if pooling == "mean" else "amax"
    return pooled.scatter_reduce(0, batch.owners[:, None].expand_as(x), x, reduction, include_self=False)


class Pooler(nn.Module):
    """The paper leaves this layer out, but Google's checkpoints trained it with NSP."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.dense = nn.Linear(config.hidden_size, config.hidden_size)
        self.activation = ACTIVATIONS[config.pooler_activation]() if config.pooler_activation else nn.Tanh()

    def forward(self, x: Tensor) -> Tensor:  # x: [sequences, hidden]
        return self.activation(self.dense(x))


class MaskedLanguageHead(nn.Module):
    """Scores every word of the vocabulary as the one that a token stands for."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.dense = nn.Linear(config.hidden_size, config.hidden_size)
        self.activation = ACTIVATIONS[config.mlm_activation or config.activation]()
        self.norm = nn.LayerNorm(config.hidden_size, config.norm_epsilon)
        self.bias = nn.Parameter(torch.zeros(config.vocab_size))

    def forward(self, x: Tensor, word_embeddings: Tensor) -> Tensor:  # x: [rows, hidden]
        # The output matrix is the input embedding: a word scores high where x points its way.
        return F.linear(self.norm(self.activation(self.dense(x))), word_embeddings, self.bias)  # [rows, vocab]


def make_encoder(config: Config) -> Encoder:
    return ModernEncoder(config) if isinstance(config, ModernConfig) else Encoder(config)


def make_pooler(config: Config) -> nn.Module:
    return ModernHead(config) if isinstance(config, ModernConfig) else Pooler(config)


def make_mlm_head(config: Config) -> nn.Module:
    return ModernMaskedLanguageHead(config) if isinstance(config, ModernConfig) else MaskedLanguageHead(config)


class PretrainingModel(nn.Module):
    """The encoder with its MLM and NSP heads: what `Bert.network` is."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.encoder = make_encoder(config)
        self.pooler = make_pooler(config)
        self.mlm = make_mlm_head(config)
        self.nsp = nn.Linear(config.hidden_size, 2)  # class 0 means "B follows A"

    def forward(self, batch: Batch, masked_rows: Tensor) -> tuple[Tensor, Tensor]:
        """MLM logits [masked_rows, vocab] and NSP logits [sequences, 2]."""
        x = self.encoder(batch, torch.cat([masked_rows, batch.first_rows]))
        masked, first = x[: len(masked_rows)], x[len(masked_rows) :]
        return self.mlm(masked, self.encoder.embeddings.word.weight), self.nsp(self.pooler(first))


class ClassifierModel(nn.Module):
    """The encoder, the pooler and a linear layer: the `network` of a `Classifier`, and of a `Regressor`."""

    def __init__(self, config: Config, outputs: int, pooling: str = "cls") -> None:
        super().__init__()
        self.config = config
        self.pooling = pooling
        self.encoder = make_encoder(config)
        self.pooler = make_pooler(config)
        self.dropout = nn.Dropout(config.head_dropout)
        self.classifier = nn.Linear(config.hidden_size, outputs)

    def forward(self, batch: Batch, windows: Tensor | None = None) -> Tensor:
        """Logits [sequences, outputs]; or [documents, outputs], if `windows` lists each document's sequences."""
        x = self.pooler(pool(self.encoder, batch, self.pooling))  # [sequences, hidden]
        if windows is not None:  # [documents, windows]
            x = x[windows].amax(dim=1)  # a maximum, so that evidence in one window is not diluted by the rest
        return self.classifier(self.dropout(x))


class TaggerModel(nn.Module):
    """The encoder, and one linear layer that is applied to each token: what `Tagger.network` is."""

    def __init__(self, config: Config, tags: int) -> None:
        super().__init__()
        self.config = config
        self.encoder = make_encoder(config)
        self.pooler = ModernHead(config) if isinstance(config, ModernConfig) else None
        self.dropout = nn.Dropout(config.head_dropout)
        self.classifier = nn.Linear(config.hidden_size, tags)

    def forward(self, batch: Batch, rows: Tensor | None = None) -> Tensor:
        """Logits [tokens, tags]; or [rows, tags], if only some rows are needed."""
        x = self.encoder(batch, rows)
        if self.pooler is not None:  # ModernBERT has it in every task.
            x = self.pooler(x)
        return self.classifier(self.dropout(x))


FineTunedModel = ClassifierModel | TaggerModel
Model = PretrainingModel | FineTunedModel


def initialize(part: nn.Module, generator: torch.Generator | None = None) -> None:
    """Google's starting values, for a part that no checkpoint provides."""
    for name, parameter in part.named_parameters():
        if parameter.dim() > 1:
            nn.init.trunc_normal_(parameter, std=0.02, a=-0.04, b=0.04, generator=generator)
        else:
            nn.init.constant_(parameter, 0.0 if name.endswith("bias") else 1.0)
