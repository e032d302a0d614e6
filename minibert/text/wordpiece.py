"""WordPiece in bulk, through the `tokenizers` library. `by_hand.py` shows what it does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import tokenizers

from ..errors import MinibertError

MAX_WORD_LENGTH = 100  # a longer word is [UNK], as in Google's code
SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Normalization:
    lowercase: bool = True
    strip_accents: bool = True
    split_chinese: bool = True


class Tokenizer:
    """No token is registered as special, so "[SEP]" in a user's text stays plain text."""

    def __init__(self, vocabulary: Sequence[str], normalization: Normalization) -> None:
        self.vocabulary = list(vocabulary)
        self.normalization = normalization
        self.ids = {token: index for index, token in enumerate(vocabulary)}
        special = ("[UNK]", "[CLS]", "[SEP]", "[MASK]")
        if missing := [token for token in special if token not in self.ids]:
            raise MinibertError(f"vocab.txt has no {', '.join(missing)}, so it is not a BERT vocabulary")
        self.unk, self.cls, self.sep, self.mask = (self.ids[token] for token in special)

        self._pipeline = tokenizers.Tokenizer(
            tokenizers.models.WordPiece(self.ids, unk_token="[UNK]", max_input_chars_per_word=MAX_WORD_LENGTH)
        )
        self._pipeline.normalizer = tokenizers.normalizers.BertNormalizer(
            lowercase=normalization.lowercase,
            strip_accents=normalization.strip_accents,
            handle_chinese_chars=normalization.split_chinese,
        )
        self._pipeline.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()

    def encode(self, text: str) -> list[int]:
        """The ids of a text's word pieces, without [CLS] and [SEP]."""
        return self._pipeline.encode(_valid(text)).ids

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._pipeline.encode_batch_fast([_valid(text) for text in texts])]

    def encode_masked(self, text: str) -> list[int]:
        """As `encode`, but "[MASK]" means the mask token."""
        first, *others = self.encode_many(text.split("[MASK]"))
        return first + [token for part in others for token in (self.mask, *part)]

    def word_spans(self, text: str) -> list[tuple[int, int]]:
        """For each word piece, the characters of `text` that its whole word covers."""
        encoding = self._pipeline.encode(_valid(text))
        spans: dict[int, tuple[int, int]] = {}
        for word, (start, end) in zip(encoding.word_ids, encoding.offsets, strict=True):
            spans[word] = (spans.get(word, (start, end))[0], end)
        return [spans[word] for word in encoding.word_ids]


def _valid(text: str) -> str:
    # Half an emoji is not Unicode, and the library refuses it. BERT drops U+FFFD, and offsets stay right.
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)
