"""WordPiece in bulk, through the `tokenizers` library. `by_hand.py` shows what it does."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import tokenizers

from ..errors import MinibertError
from .long_text import STRETCH, spans_of_words, stretches

MAX_WORD_LENGTH = 100  # A longer word is [UNK], as in Google's code.
MASK = "[MASK]"  # how users write the mask token, for every model
CONTINUATION = "##"  # begins each piece that continues a word
SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Normalization:
    """What is done to a text before it is split into words. The defaults are those of an uncased model."""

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
    rstrip: bool = False  # takes the spaces after it
    special: bool = False


class Tokenizer:
    """Texts to the ids of their word pieces. Special tokens are not looked for, so "[SEP]" in a text is plain text."""

    def __init__(
        self, vocabulary: Sequence[str], normalization: Normalization, added: Sequence[AddedToken] = ()
    ) -> None:
        """Those of `added` that are not in `vocabulary` take the ids after it, in order."""
        self.pieces = list(vocabulary)  # the lines of vocab.txt
        self.normalization = normalization
        self.added = list(added)
        self.ids = {piece: index for index, piece in enumerate(vocabulary)}

        missing = [token for token in ("[UNK]", "[CLS]", "[SEP]", "[MASK]") if token not in self.ids]
        if missing:
            raise MinibertError(f"vocab.txt has no {', '.join(missing)}, so it is not a BERT vocabulary")
        self.unk = self.ids["[UNK]"]
        self.cls = self.ids["[CLS]"]
        self.sep = self.ids["[SEP]"]
        self.mask = self.ids["[MASK]"]

        self._pipeline = _pipeline(self.ids, normalization, added)
        self.vocabulary = self.pieces + [token.content for token in added if token.content not in self.ids]  # by id
        self.ids |= {token.content: self._pipeline.token_to_id(token.content) for token in added}

    def special_count(self, *, pair: bool = False) -> int:
        """How many special tokens a sequence has: [CLS], and a [SEP] after each text."""
        return 3 if pair else 2

    def room(self, max_length: int, *, pair: bool = False) -> int:
        """How many pieces fit in a sequence beside its special tokens."""
        return max_length - self.special_count(pair=pair)

    def piece_id(self, text: str) -> int | None:
        """The id of a vocabulary entry, or of a text that reads as exactly one known piece; otherwise None."""
        if text in self.ids:
            return self.ids[text]
        ids = self.encode(text)
        return ids[0] if len(ids) == 1 and ids[0] != self.unk else None

    def letters(self, piece_id: int) -> str:
        """The part of a word that a piece stands for: "ing", for "##ing"."""
        return self.vocabulary[piece_id].removeprefix(CONTINUATION)

    def encode(self, text: str) -> list[int]:
        """The ids of a text's word pieces, without [CLS] and [SEP]."""
        if len(text) <= STRETCH:
            return self._pipeline.encode(_valid(text)).ids
        # An int takes four times the memory of its place in a list, so equal ids share one object.
        shared: dict[int, int] = {}
        return [shared.setdefault(index, index) for ids, _ in stretches(self._pipeline, _valid(text)) for index in ids]

    def encode_in_parts(self, texts: Sequence[str]) -> Iterator[Iterable[list[int]]]:
        """For each text its ids, in lists of a bounded length. The short texts are encoded together, on all cores."""
        short = iter(self._pipeline.encode_batch_fast([_valid(text) for text in texts if len(text) <= STRETCH]))
        for text in texts:
            if len(text) <= STRETCH:
                yield [next(short).ids]
            else:
                yield (ids for ids, _ in stretches(self._pipeline, _valid(text)))

    def encode_masked(self, text: str) -> list[int]:
        """As `encode`, but "[MASK]" means the mask token."""
        first, *others = text.split(MASK)
        ids = self.encode(first)
        for part in others:
            ids += [self.mask, *self.encode(part)]
        return ids

    def encode_with_spans(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """A text's ids [pieces]; and for each, where its whole word starts and ends in the text [pieces, 2]."""
        if len(text) <= STRETCH:
            encoding = self._pipeline.encode(_valid(text))
            return np.array(encoding.ids, dtype=np.int32), spans_of_words(encoding)
        all_ids, all_spans = [], []
        for ids, spans in stretches(self._pipeline, _valid(text)):
            all_ids.append(np.array(ids, dtype=np.int32))
            all_spans.append(spans.astype(np.uint32))
        return np.concatenate(all_ids), np.concatenate(all_spans)

    def normalized_words(self, text: str) -> list[str]:
        """The words and punctuation marks as the vocabulary must spell them."""
        normalized = self._pipeline.normalizer.normalize_str(_valid(text))
        return [word for word, _ in self._pipeline.pre_tokenizer.pre_tokenize_str(normalized)]

    def copy_of_pipeline(self) -> tokenizers.Tokenizer:
        """The library's own object, for an export to add to."""
        return tokenizers.Tokenizer.from_str(self._pipeline.to_str())


def has_mark(text: str) -> bool:
    """Whether stripping accents would take anything from the text."""
    return any(unicodedata.category(char) == "Mn" for char in unicodedata.normalize("NFD", text))


def _pipeline(ids: dict[str, int], normalization: Normalization, added: Sequence[AddedToken]) -> tokenizers.Tokenizer:
    """The three steps of `by_hand.py`, as the library's parts."""
    model = tokenizers.models.WordPiece(ids, unk_token="[UNK]", max_input_chars_per_word=MAX_WORD_LENGTH)
    pipeline = tokenizers.Tokenizer(model)
    pipeline.normalizer = tokenizers.normalizers.BertNormalizer(
        lowercase=normalization.lowercase,
        strip_accents=normalization.strip_accents,
        handle_chinese_chars=normalization.split_chinese,
    )
    pipeline.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    pipeline.add_tokens([tokenizers.AddedToken(**asdict(token)) for token in added])
    return pipeline


def _valid(text: str) -> str:
    # Half an emoji is not Unicode, and the library refuses it. BERT drops U+FFFD, and offsets stay right.
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)
