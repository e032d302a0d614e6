"""BERT from scratch in PyTorch. Only the names in `__all__` are public."""

from .bert import Bert
from .classifier import Classifier
from .data.datasets import load_dataset
from .errors import MinibertError, MinibertWarning
from .post_training import post_train

__version__ = "0.1.0"
__all__ = ["Bert", "Classifier", "MinibertError", "MinibertWarning", "load_dataset", "post_train"]
