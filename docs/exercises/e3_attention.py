"""Exercise 3: multi-head self-attention, the one place where tokens meet.

A linear layer has already given each token a query (what it looks for), a key (what it offers) and a value (what it
hands over), for each head. You write the kernel: the function from those to each head's output. It has no weights.
"""

import torch

from minibert.model import Batch
from minibert.model.attention import Tap


def attention(qkv: torch.Tensor, batch: Batch, dropout: float, tap: Tap = lambda name, value: value) -> torch.Tensor:
    """`qkv` is [tokens, 3, heads, head_size]: queries, keys and values. Returns [tokens, heads, head_size].

    A token must see its own sequence alone, so loop over `qkv.split(batch.lengths)`. For each sequence:

    1. Take it apart. Tap "query", "key" and "value", each [heads, length, head_size].
    2. In each head, the score of token i for token j is the dot product of i's query with j's key, divided by the
       square root of head_size. Tap "scores", [heads, length, length], with i as the row and j as the column.
    3. A softmax makes each row sum to 1. Tap "weights". In training, BERT applies `dropout` to them; here it is 0.
    4. Token i's output is the sum of all the tokens' values, weighted by row i. Tap "heads", of the values' shape.

    Then put the tokens first again, and join the sequences end to end.
    """
    raise NotImplementedError
