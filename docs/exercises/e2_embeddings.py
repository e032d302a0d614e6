"""Exercise 2: the embeddings, from token ids to vectors.

Attention takes no notice of order, so each token's vector must say where it stands as well as what it is.

Here and in the next exercises, `tap(name, value)` shows the check a value on your way, and returns it unchanged:
`word = tap("word", ...)`. The more values you show, the more exactly the check can say where you went wrong.
The checks run without dropout, so you can leave it out.
"""

import torch

from minibert.model import Batch, Embeddings
from minibert.model.attention import Tap


def embed(embeddings: Embeddings, batch: Batch, tap: Tap) -> torch.Tensor:
    """Returns [tokens, hidden]. The batch holds several sequences, laid end to end.

    `embeddings.word`, `.position` and `.segment` are `nn.Embedding` tables, and `embeddings.norm` is a LayerNorm.
    `batch.ids`, `.positions` and `.segments` are each [tokens].

    1. Look up each token in the three tables. Tap "word", "position" and "segment", each [tokens, hidden].
    2. Add the three vectors, and normalise the sum.
    """
    raise NotImplementedError
