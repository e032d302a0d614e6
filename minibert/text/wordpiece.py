"""WordPiece in bulk, through the `tokenizers` library. `by_hand.py` shows what it does."""

import functools
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import tokenizers

from ..errors import MinibertError
from .long_text import located, stretches
from .tokenizer import AddedToken, Located, Tokenizer, valid

MAX_WORD_LENGTH = 100  # A longer word is [UNK], as in Google's code.


@dataclass(frozen=True)
class Normalization:
    """What is done to a text before it is split into words. The defaults are those of an uncased model."""

    lowercase: bool = True
    strip_accents: bool = True
    split_chinese: bool = True


class WordPiece(Tokenizer):
    """BERT's tokenizer, which is DistilBERT's too."""

    def __init__(
        self,
        vocabulary: Sequence[str],
        normalization: Normalization,
        added: Sequence[AddedToken] = (),
        *,
        has_segments: bool = True,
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
        self.second_segment = 1 if has_segments else 0

        self._pipeline = _pipeline(tuple(vocabulary), normalization, tuple(added))
        self.vocabulary = self.pieces + [token.content for token in added if token.content not in self.ids]  # by id
        self.ids |= {token.content: self._pipeline.token_to_id(token.content) for token in added}

    def piece_id(self, text: str, after: int | None = None) -> int | None:
        if text in self.ids:
            return self.ids[text]
        ids = self.encode(text)
        return ids[0] if len(ids) == 1 and ids[0] != self.unk else None

    def normalized_words(self, text: str) -> list[str]:
        """The words and punctuation marks as the vocabulary must spell them."""
        normalized = self._pipeline.normalizer.normalize_str(valid(text))
        return [word for word, _ in self._pipeline.pre_tokenizer.pre_tokenize_str(normalized)]

    def _locate_whole(self, text: str) -> Located:
        return located(self._pipeline.encode(text))

    def _stretches(self, text: str) -> Iterator[Located]:
        return stretches(self._pipeline, text)


def has_mark(text: str) -> bool:
    """Whether stripping accents would take anything from the text."""
    return any(unicodedata.category(char) == "Mn" for char in unicodedata.normalize("NFD", text))


@functools.lru_cache(maxsize=2)  # One command may open a checkpoint several times.
def _pipeline(
    pieces: tuple[str, ...], normalization: Normalization, added: tuple[AddedToken, ...]
) -> tokenizers.Tokenizer:
    """The three steps of `by_hand.py`, as the library's parts."""
    ids = {piece: index for index, piece in enumerate(pieces)}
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
