"""The sizes that tell one BERT from another."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Config:
    """The defaults are BERT-base."""

    vocab_size: int = 30522
    hidden_size: int = 768  # H in the paper
    layers: int = 12  # L
    heads: int = 12  # A
    feed_forward_size: int = 3072
    max_positions: int = 512
    segments: int = 2  # sentence A and sentence B
    hidden_dropout: float = 0.1
    attention_dropout: float = 0.1
    norm_epsilon: float = 1e-12

    def __post_init__(self) -> None:
        if self.heads < 1 or self.hidden_size % self.heads:
            raise ValueError(f"a hidden size of {self.hidden_size} cannot be shared among {self.heads} heads")
