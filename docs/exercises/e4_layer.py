"""Exercise 4: a whole layer. BERT-base is twelve of these, each with its own weights.

In the first half tokens exchange what they know, and in the second each works on its own. Each half adds its result
to what it was given (a residual connection), so a layer need only learn what to change.
"""

import torch

from minibert.model import Batch, Layer
from minibert.model.attention import Tap


def run_layer(layer: Layer, x: torch.Tensor, batch: Batch, tap: Tap) -> torch.Tensor:
    """`x` is [tokens, hidden], and so is the result.

    1. `layer.attention(x, batch)` makes the queries, keys and values, runs a kernel such as yours, and mixes the heads
       by a linear layer. Tap "attention_output".
    2. Add that to `x`, and then normalise the sum with `layer.attention_norm`. Tap "after_attention".
    3. Widen it with the linear layer `layer.feed_forward.expand`. Tap "pre_activations", [tokens, 4 × hidden].
    4. Apply GELU, in its exact form, which is PyTorch's default. Tap "activations".
    5. Narrow it with `layer.feed_forward.contract`. Tap "feed_forward_output".
    6. Add that to the result of step 2, and normalise the sum with `layer.feed_forward_norm`.
    """
    raise NotImplementedError
