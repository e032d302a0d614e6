"""Where words begin and end. Every family's pieces are put into words by BERT's rule, so that a word means one thing.

White space separates words, and each punctuation mark or Chinese character is a word of its own. But no word ends
within a piece, so RoBERTa's "'s" is one.
"""

import functools
import string
import unicodedata

import numpy as np
import tokenizers

from .tokenizer import Located

LETTER, SPACE, ALONE = range(3)  # the kinds of character; a digit or an emoji counts as a letter
SPACE_PIECES = ("Ġ", "▁")  # a space that has joined no piece, in byte-level BPE and in SentencePiece
# The CJK ideographs. Japanese kana and Korean hangul are not among them.
CHINESE = (
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2B81F),
    (0x2B920, 0x2CEAF),
    (0x2F800, 0x2FA1F),
)


def is_chinese(char: str) -> bool:
    return any(low <= ord(char) <= high for low, high in CHINESE)


def is_punctuation(char: str) -> bool:
    return char in string.punctuation or unicodedata.category(char).startswith("P")


@functools.cache
def kind_of(char: str) -> int:
    if char.isspace():
        return SPACE
    return ALONE if is_punctuation(char) or is_chinese(char) else LETTER


def find_words(text: str, encoding: tokenizers.Encoding) -> Located:
    """The places of the pieces and of their words, for a tokenizer whose pieces hold the text's white space too."""
    ids = np.array(encoding.ids, dtype=np.int32)
    kinds = np.array([kind_of(char) for char in text], dtype=np.int8)  # [characters]
    offsets = _without_spaces(encoding, kinds)  # [pieces, 2]
    is_visible = offsets[:, 0] < offsets[:, 1]  # [pieces]
    if not is_visible.any():
        return Located(ids, offsets, np.zeros_like(offsets))

    starts, ends = offsets[is_visible].T  # [visible pieces]
    spaces_before = np.append(0, np.cumsum(kinds == SPACE))  # [characters + 1]
    has_space = spaces_before[starts[1:]] > spaces_before[ends[:-1]]  # [visible pieces - 1] between two neighbours
    has_mark = (kinds[ends[:-1] - 1] == ALONE) | (kinds[starts[1:]] == ALONE)
    share_character = starts[1:] < ends[:-1]
    is_boundary = (has_space | has_mark) & ~share_character
    starts_word = np.append(True, is_boundary)
    ends_word = np.append(is_boundary, True)
    word_spans = np.stack([starts[starts_word], ends[ends_word]], axis=1)  # [words, 2]
    words = starts_word.cumsum() - 1  # [visible pieces]

    # White space goes with the word before it, unless the library took it for the start of the next one.
    last_visible = is_visible.cumsum() - 1  # [pieces]
    library_words = np.array(encoding.word_ids)
    leads_word = ~is_visible & np.append(is_visible[1:] & (library_words[1:] == library_words[:-1]), False)
    owners = np.maximum(last_visible + leads_word, 0)
    return Located(ids, offsets, word_spans[words[owners]])


def _without_spaces(encoding: tokenizers.Encoding, kinds: np.ndarray) -> np.ndarray:  # [pieces, 2]
    """Each piece's offsets, without the white space at either end."""
    is_space = (kinds == SPACE).tolist()
    offsets = []
    for piece, (start, end) in zip(encoding.tokens, encoding.offsets, strict=True):
        if piece in SPACE_PIECES:  # If the tokenizer put this space there, it has the next character's offsets.
            end = start
        while start < end and is_space[end - 1]:
            end -= 1
        while start < end and is_space[start]:
            start += 1
        offsets.append((start, end))
    return np.array(offsets, dtype=np.int64).reshape(-1, 2)
