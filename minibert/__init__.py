"""BERT from scratch in PyTorch. The public names are those in `__all__`, here and in `minibert.model`.

`Classifier` fine-tunes on labelled texts, and `post_train` adapts a model to unlabelled ones. `Bert` opens a pretrained
model for study. To train with a head or a loss of your own, give `Bert.network` to `train_steps`.
`pretrain` makes a new BERT from nothing but texts.
"""

from .bert import Bert
from .classifier import Classifier
from .data.datasets import load_dataset
from .errors import MinibertError, MinibertWarning
from .post_training import post_train
from .pre_training import pretrain
from .training.loop import Passes, train_steps

__version__ = "0.1.0"
__all__ = [
    "Bert",
    "Classifier",
    "MinibertError",
    "MinibertWarning",
    "Passes",
    "load_dataset",
    "post_train",
    "pretrain",
    "train_steps",
]
