"""Frozen layers get no gradient, so the backward pass stops above them, and AdamW keeps nothing for them."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from ..model.encoder import Encoder


@contextmanager
def frozen(encoder: Encoder, layers: int | None) -> Iterator[None]:
    """The embeddings and the first `layers`; with None, nothing."""
    parts = nn.ModuleList([] if layers is None else [encoder.embeddings, *list(encoder.layers)[:layers]])
    parts.requires_grad_(False)
    try:
        yield
    finally:
        parts.requires_grad_(True)
