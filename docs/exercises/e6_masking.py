"""Exercise 6: the masking, which turns plain text into questions with known answers.

If every hidden token became [MASK], BERT would learn to work only there, and in later use there is no [MASK] at all.
So some are swapped for a random token, and some are left in plain sight: BERT can then trust no token.
"""

import torch


def mask(
    ids: torch.Tensor, is_special: torch.Tensor, mask_id: int, vocab_size: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """`ids` is a batch's [tokens]. Returns a masked copy of it, and the rows to predict, as integers: [picked].

    1. Pick each token with a probability of 15%, but never a [CLS] or a [SEP]: `is_special`, [tokens], marks those.
    2. Of the picked tokens, at random, 80% become `mask_id`, 10% become any id below `vocab_size`, and 10% stay as
       they are. All three kinds are to be predicted.

    Draw afresh at each call, so that each epoch asks new questions. Leave `ids` as it is, since it holds the answers.
    """
    raise NotImplementedError
