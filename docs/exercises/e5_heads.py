"""Exercise 5: the two output heads of pre-training, from the last layer's vectors to logits.

In both functions `x` is the encoder's output, [tokens, hidden], for several sequences laid end to end.
"""

import torch

from minibert.model import Batch, PretrainingModel
from minibert.model.attention import Tap


def mlm_logits(network: PretrainingModel, x: torch.Tensor, tap: Tap) -> torch.Tensor:
    """Masked language modelling: which piece stood in each token's place? Returns [tokens, vocabulary].

    1. Apply the linear layer `network.mlm.dense`, then GELU, and then `network.mlm.norm`. Tap "transformed".
    2. A piece's logit is the dot product of that vector with the piece's own embedding, plus `network.mlm.bias`.
       The embeddings are those of exercise 2: `network.encoder.embeddings.word.weight`, [vocabulary, hidden].
    """
    raise NotImplementedError


def nsp_logits(network: PretrainingModel, x: torch.Tensor, batch: Batch, tap: Tap) -> torch.Tensor:
    """Next-sentence prediction: did the second text follow the first? Returns [sequences, 2].

    1. Take each sequence's [CLS] vector. `batch.first_rows` has their rows in `x`.
    2. The pooler is the linear layer `network.pooler.dense`, and then tanh. Tap "pooled", [sequences, hidden].
    3. Apply the linear layer `network.nsp`. A classifier is just the same, with an output for each label.
    """
    raise NotImplementedError
