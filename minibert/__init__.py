"""BERT from scratch in PyTorch. The public names are in `__all__`: here, in `model` and in `evaluation`.

`Classifier` fine-tunes BERT to label texts, `Regressor` to give them numbers, `Tagger` to tag their words, and
`QuestionAnswerer` to find answers in them.
`post_train` adapts a model to unlabelled texts, and `pretrain` makes a new one from them. `Bert` opens a pretrained
model for study. To train with a head or a loss of your own, give `Bert.network` to `train_steps`.
`distill` makes a small classifier from a large one.
"""

from .api.answerer import QuestionAnswerer
from .api.bert import Bert
from .api.classifier import Classifier
from .api.distillation import distill
from .api.pretraining import post_train, pretrain
from .api.regressor import Regressor
from .api.tagger import Tagger
from .data.datasets import load_dataset
from .errors import MinibertError, MinibertWarning
from .training.loop import Passes, train_steps

__version__ = "0.3.0"
__all__ = [
    "Bert",
    "Classifier",
    "MinibertError",
    "MinibertWarning",
    "Passes",
    "QuestionAnswerer",
    "Regressor",
    "Tagger",
    "distill",
    "load_dataset",
    "post_train",
    "pretrain",
    "train_steps",
]
