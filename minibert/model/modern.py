"""ModernBERT (Warner et al., 2024), as its differences from BERT. It reads the same `Batch`."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import Attention
from .batch import Batch
from .config import ACTIVATIONS, Config
from .encoder import Embeddings, Encoder, Layer


@dataclass(frozen=True)
class ModernConfig(Config):
    """The sizes and settings of a ModernBERT. The defaults are ModernBERT-base."""

    vocab_size: int = 50368
    layers: int = 22
    feed_forward_size: int = 1152
    max_positions: int = 8192
    segments: int = 0
    hidden_dropout: float = 0.0
    attention_dropout: float = 0.0
    norm_epsilon: float = 1e-5
    pooler_activation: str = "gelu"
    pooling: str = "mean"
    family: str = "modernbert"

    global_layers: tuple[int, ...] = (0, 3, 6, 9, 12, 15, 18, 21)  # These see the whole text. The others are local.
    window: int = 64  # In a local layer, a token sees this many to each side.
    global_rotary_base: float = 160_000.0
    local_rotary_base: float = 10_000.0


class WordEmbeddings(Embeddings):
    """Each token as its word's vector alone. Positions come in later, inside attention."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        del self.position

    def forward(self, batch: Batch) -> Tensor:
        return self.dropout(self.norm(self.word(batch.ids)))  # [tokens, hidden]


def rotate(x: Tensor, positions: Tensor, base: float) -> Tensor:  # x: [tokens, heads, head_size]
    """Rotary positions (RoPE): each pair of numbers is a point in a plane, and is turned further at each position.

    A dot product depends on the angle between two points. So a score knows how far apart two tokens are.
    """
    size = int(x.shape[-1])
    speeds = 1 / base ** (torch.arange(0, size, 2, device=x.device, dtype=torch.float32) / size)  # [head_size / 2]
    angles = positions[:, None, None] * speeds  # [tokens, 1, head_size / 2]
    cos, sin = angles.cos(), angles.sin()
    first, second = x[..., : size // 2], x[..., size // 2 :]  # A pair has one number in each half.
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).to(x.dtype)


class RotaryAttention(Attention):
    """Attention whose queries and keys are turned by their positions. In a local layer it has a `window`."""

    def __init__(self, config: ModernConfig, is_global: bool) -> None:
        super().__init__(config)
        self.window = None if is_global else config.window
        self.base = config.global_rotary_base if is_global else config.local_rotary_base

    def forward(self, x: Tensor, batch: Batch, rows: Tensor | None = None) -> Tensor:  # x: [tokens, hidden]
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(1)  # each [tokens, heads, head_size]
        query = rotate(query, batch.positions, self.base)
        key = rotate(key, batch.positions, self.base)
        qkv = torch.stack([query, key, value], dim=1)
        dropout = self.dropout if self.training else 0.0
        if self.window is None:
            heads = self.kernel(qkv, batch, dropout)
        else:
            heads = self.kernel(qkv, batch, dropout, window=self.window)
        if rows is not None:
            heads = heads[rows]
        return self.output(heads.flatten(1))


class Gated(nn.Module):
    """With GELU this is GeGLU: one half of the numbers is bent, and the other half scales it."""

    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:  # x: [tokens, 2 × feed_forward_size]
        bent, gate = x.chunk(2, dim=-1)
        return self.activation(bent) * gate  # [tokens, feed_forward_size]


class ModernLayer(Layer):
    """A pre-norm layer: each step reads a normalised copy of the residual stream, and only adds to the stream."""

    def __init__(self, config: ModernConfig, index: int) -> None:
        super().__init__(config)
        self.attention = RotaryAttention(config, is_global=index in config.global_layers)
        self.feed_forward.expand = nn.Linear(config.hidden_size, 2 * config.feed_forward_size)
        self.feed_forward.activation = Gated(self.feed_forward.activation)
        if index == 0:  # The embeddings have just been normalised.
            self.add_module("attention_norm", nn.Identity())

    def forward(self, x: Tensor, batch: Batch, rows: Tensor | None = None) -> Tensor:  # x: [tokens, hidden]
        attended = self.attention(self.attention_norm(x), batch, rows)
        if rows is not None:
            x = x[rows]
        x = x + self.dropout(attended)
        return x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))


class ModernEncoder(Encoder):
    """No layer normalises the residual stream itself, so one more norm follows the last."""

    def __init__(self, config: ModernConfig) -> None:
        super().__init__(config)
        self.embeddings = WordEmbeddings(config)
        self.layers = nn.ModuleList(ModernLayer(config, index) for index in range(config.layers))
        self.norm = nn.LayerNorm(config.hidden_size, config.norm_epsilon)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.LayerNorm):
                module.register_parameter("bias", None)

    def forward(self, batch: Batch, rows: Tensor | None = None) -> Tensor:
        return self.norm(super().forward(batch, rows))


class ModernHead(nn.Module):
    """What comes before the last layer in every task. It is pretrained with MLM, and takes the pooler's place."""

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        self.dense = nn.Linear(config.hidden_size, config.hidden_size, bias=False)
        self.activation = ACTIVATIONS[config.pooler_activation]()
        self.norm = nn.LayerNorm(config.hidden_size, config.norm_epsilon, bias=False)

    def forward(self, x: Tensor) -> Tensor:  # x: [rows, hidden]
        return self.norm(self.activation(self.dense(x)))


class ModernMaskedLanguageHead(nn.Module):
    """That head, and then a score for every word, as in BERT."""

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        self.head = ModernHead(config)
        self.bias = nn.Parameter(torch.zeros(config.vocab_size))

    def forward(self, x: Tensor, word_embeddings: Tensor) -> Tensor:  # x: [rows, hidden]
        return F.linear(self.head(x), word_embeddings, self.bias)  # [rows, vocab]
