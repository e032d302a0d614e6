"""The network, as plain PyTorch modules. Read in this order: config, batch, attention, encoder, heads.

Then modern, for what ModernBERT does differently.
"""

from .attention import Attention
from .batch import Batch
from .config import Config
from .encoder import Embeddings, Encoder, FeedForward, Layer
from .heads import ClassifierModel, MaskedLanguageHead, Pooler, PretrainingModel, TaggerModel, initialize, pool

__all__ = [
    "Attention",
    "Batch",
    "ClassifierModel",
    "Config",
    "Embeddings",
    "Encoder",
    "FeedForward",
    "Layer",
    "MaskedLanguageHead",
    "Pooler",
    "PretrainingModel",
    "TaggerModel",
    "initialize",
    "pool",
]
