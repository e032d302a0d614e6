"""WordPiece in bulk, through the `tokenizers` library. `by_hand.py` shows what it does."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import tokenizers

from ..errors import MinibertError
from .long_text import STRETCH, Spans, spans_of_words, stretches

MAX_WORD_LENGTH = 100  # a longer word is [UNK], as in Google's code
SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Normalization:
    lowercase: bool = True
    strip_accents: bool = True
    split_chinese: bool = True


@dataclass(frozen=True)
class AddedToken:
    """A string that is taken out of a text as one token, before the rest is split into words."""

    content: str
    normalized: bool = True  # looked for in the normalised text, and not in the text as given
    single_word: bool = False  # not within a longer word
    lstrip: bool = False  # takes the spaces before it
    rstrip: bool = False  # and those after it
    special: bool = False


class Tokenizer:
    """BERT's own tokens are not looked for, so "[SEP]" in a user's text stays plain text."""

    def __init__(
        self, vocabulary: Sequence[str], normalization: Normalization, added: Sequence[AddedToken] = ()
    ) -> None:
        """Those of `added` that are not in `vocabulary` take the ids after it, in order."""
        self.pieces, self.normalization, self.added = list(vocabulary), normalization, list(added)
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
        self._pipeline.add_tokens([tokenizers.AddedToken(**asdict(token)) for token in added])
        self.vocabulary = self.pieces + [token.content for token in added if token.content not in self.ids]
        self.ids |= {token.content: self._pipeline.token_to_id(token.content) for token in added}

    def room(self, max_length: int, *, pair: bool = False) -> int:
        """How many pieces fit in a sequence beside its special tokens: [CLS], and a [SEP] after each text."""
        return max_length - (3 if pair else 2)

    def piece_id(self, text: str) -> int | None:
        """The id of a vocabulary entry, or of a text that reads as exactly one known piece; otherwise None."""
        if text in self.ids:
            return self.ids[text]
        ids = self.encode(text)
        return ids[0] if len(ids) == 1 and ids[0] != self.unk else None

    def encode(self, text: str) -> list[int]:
        """The ids of a text's word pieces, without [CLS] and [SEP]."""
        if len(text) <= STRETCH:
            return self._pipeline.encode(_valid(text)).ids
        shared: dict[int, int] = {}  # one object for each id, since an int takes four times its place in a list
        return [shared.setdefault(index, index) for part in self._encode_long(text) for index in part]

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        short = self._encode_short(texts)
        return [next(short) if len(text) <= STRETCH else self.encode(text) for text in texts]

    def encode_in_parts(self, texts: Sequence[str]) -> Iterator[Iterator[list[int]]]:
        """For each text its ids, in lists of a bounded length."""
        short = self._encode_short(texts)
        return (iter([next(short)]) if len(text) <= STRETCH else self._encode_long(text) for text in texts)

    def encode_masked(self, text: str) -> list[int]:
        """As `encode`, but "[MASK]" means the mask token."""
        ids = []
        for part in text.split("[MASK]"):
            ids += [*self.encode(part), self.mask]
        ids.pop()
        return ids

    def words(self, text: str) -> list[str]:
        """The normalised words and punctuation marks that are then split into pieces."""
        normalized = self._pipeline.normalizer.normalize_str(_valid(text))
        return [word for word, _ in self._pipeline.pre_tokenizer.pre_tokenize_str(normalized)]

    def word_spans(self, text: str) -> Sequence[tuple[int, int]]:
        """For each word piece, the characters of `text` that its whole word covers."""
        if len(text) <= STRETCH:
            return [(start, end) for start, end in spans_of_words(self._pipeline.encode(_valid(text))).tolist()]
        return Spans(spans for _, spans in stretches(self._pipeline, _valid(text)))

    def copy_of_pipeline(self) -> tokenizers.Tokenizer:
        """The library's own object, for an export to add to."""
        return tokenizers.Tokenizer.from_str(self._pipeline.to_str())

    def _encode_short(self, texts: Sequence[str]) -> Iterator[list[int]]:
        short = [_valid(text) for text in texts if len(text) <= STRETCH]
        return (encoding.ids for encoding in self._pipeline.encode_batch_fast(short))

    def _encode_long(self, text: str) -> Iterator[list[int]]:
        return (ids for ids, _ in stretches(self._pipeline, _valid(text)))


def _valid(text: str) -> str:
    # Half an emoji is not Unicode, and the library refuses it. BERT drops U+FFFD, and offsets stay right.
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)
