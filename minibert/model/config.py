"""The sizes that tell one BERT from another."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "gelu": nn.GELU,  # the exact erf form, which Google's checkpoints need
    "gelu_new": lambda: nn.GELU(approximate="tanh"),
    "relu": nn.ReLU,
    "silu": nn.SiLU,
}


@dataclass(frozen=True)
class Config:
    """The sizes and settings of a BERT. The defaults are BERT-base."""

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
    activation: str = "gelu"  # in every layer
    classifier_dropout: float | None = None  # before a classifier's last layer; None means `hidden_dropout`

    # Only BERT's descendants change these.
    pooler_activation: str | None = None  # None means tanh
    mlm_activation: str | None = None  # None means `activation`
    pooling: str = "cls"  # that the model's makers chose for a classifier
    family: str = "bert"  # No network reads this or the next, but a model folder must state them.
    special_ids: tuple[tuple[str, int], ...] = ()

    def __post_init__(self) -> None:
        if self.heads < 1 or self.hidden_size % self.heads:
            raise ValueError(f"a hidden size of {self.hidden_size} cannot be shared among {self.heads} heads")
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"the activation must be one of {', '.join(ACTIVATIONS)}, not {self.activation!r}")

    @property
    def head_dropout(self) -> float:
        return self.hidden_dropout if self.classifier_dropout is None else self.classifier_dropout
