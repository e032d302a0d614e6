"""Token ids in, one vector per token out."""

from torch import Tensor, nn

from .attention import Attention
from .batch import Batch
from .config import ACTIVATIONS, Config


class Embeddings(nn.Module):
    """Each token as the sum of three learned vectors: for its word, its position and its segment."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.word = nn.Embedding(config.vocab_size, config.hidden_size)
        self.position = nn.Embedding(config.max_positions, config.hidden_size)  # learned, not sinusoids
        self.segment = nn.Embedding(config.segments, config.hidden_size) if config.segments else None
        self.norm = nn.LayerNorm(config.hidden_size, config.norm_epsilon)
        self.dropout = nn.Dropout(config.hidden_dropout)

    def forward(self, batch: Batch) -> Tensor:
        x = self.word(batch.ids)
        if self.segment is not None:  # DistilBERT has no segments.
            x = x + self.segment(batch.segments)
        x = x + self.position(batch.positions)
        return self.dropout(self.norm(x))  # [tokens, hidden]


class FeedForward(nn.Module):
    """Widens each token on its own, bends it, and narrows it again."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.expand = nn.Linear(config.hidden_size, config.feed_forward_size)
        self.activation = ACTIVATIONS[config.activation]()
        self.contract = nn.Linear(config.feed_forward_size, config.hidden_size)

    def forward(self, x: Tensor) -> Tensor:  # x: [tokens, hidden]
        return self.contract(self.activation(self.expand(x)))


class Layer(nn.Module):
    """Attention, and then the feed-forward step. Given `rows`, it returns those tokens alone."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.attention_norm = nn.LayerNorm(config.hidden_size, config.norm_epsilon)
        self.feed_forward = FeedForward(config)
        self.feed_forward_norm = nn.LayerNorm(config.hidden_size, config.norm_epsilon)
        self.dropout = nn.Dropout(config.hidden_dropout)

    def forward(self, x: Tensor, batch: Batch, rows: Tensor | None = None) -> Tensor:  # x: [tokens, hidden]
        attended = self.attention(x, batch, rows)
        if rows is not None:  # from here on no token looks at another, so the rest can go
            x = x[rows]
        # BERT normalises after each residual sum, unlike GPT-2 and most later models.
        x = self.attention_norm(x + self.dropout(attended))
        return self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))


class Encoder(nn.Module):
    """The embeddings and the layers. `encoder(batch, batch.first_rows)` is each sequence's [CLS] vector."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embeddings = Embeddings(config)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))

    def forward(self, batch: Batch, rows: Tensor | None = None) -> Tensor:
        """The last layer's output: [tokens, hidden], or [rows, hidden] if only some rows are needed."""
        *earlier, last = self.layers
        x = self.embeddings(batch)
        for layer in earlier:
            x = layer(x, batch)
        return last(x, batch, rows)
