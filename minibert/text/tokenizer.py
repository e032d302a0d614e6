"""What every tokenizer does. BERT's is in `wordpiece.py`, and any other in `json_tokenizer.py`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tokenizers

MASK = "[MASK]"  # how users write the mask token, for every model
CONTINUATION = "##"  # begins each piece that continues a word
STRETCH = 20_000  # characters. The library takes some 500 bytes a word, so it is given a long text in stretches.
# Unicode's list, which the library follows. Python's own has four control characters too.
WHITE_SPACE = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class AddedToken:
    """A string that is taken out of a text as one token, before the rest is split into words."""

    content: str
    normalized: bool = True  # looked for in the normalised text, and not in the text as given
    single_word: bool = False  # not within a longer word
    lstrip: bool = False  # takes the spaces before it
    rstrip: bool = False  # takes the spaces after it
    special: bool = False


class Located(NamedTuple):
    """A text's pieces, and where each starts and ends in it. White space at either end does not count."""

    ids: np.ndarray  # [pieces]
    offsets: np.ndarray  # [pieces, 2] of the piece itself; empty for a piece that is only white space
    spans: np.ndarray  # [pieces, 2] of its whole word

    def shifted(self, characters: int) -> "Located":
        return Located(self.ids, self.offsets + characters, self.spans + characters)

    @staticmethod
    def joined(parts: Iterable["Located"]) -> "Located":
        """The parts of one text, in as little memory as will do."""
        ids, offsets, spans = [], [], []
        for part in parts:
            ids.append(part.ids.astype(np.int32))
            offsets.append(part.offsets.astype(np.int32))
            spans.append(part.spans.astype(np.int32))
        return Located(np.concatenate(ids), np.concatenate(offsets), np.concatenate(spans))


class Tokenizer(ABC):
    """Texts to the ids of their pieces. Special tokens are not looked for, so "[SEP]" in a text is plain text."""

    vocabulary: list[str]  # by id, as the model's files spell them
    ids: dict[str, int]
    # The ids of the special tokens, by BERT's names for them.
    unk: int
    cls: int
    sep: int
    mask: int
    separators = 1  # between the two texts of a pair; RoBERTa has two
    second_segment = 1  # the token type of a pair's second text; 0 in most of BERT's descendants
    _mask_token = AddedToken(MASK)
    _pipeline: tokenizers.Tokenizer

    def special_count(self, *, pair: bool = False) -> int:
        """How many special tokens a sequence has: one at each end, and those between the texts of a pair."""
        return 2 + self.separators if pair else 2

    def room(self, max_length: int, *, pair: bool = False) -> int:
        """How many pieces fit in a sequence beside its special tokens."""
        return max_length - self.special_count(pair=pair)

    def second_start(self, first_length: int) -> int:
        """The position at which a pair's second text starts, after a first of so many pieces."""
        return 1 + first_length + self.separators

    def encode(self, text: str) -> list[int]:
        """The ids of a text's pieces, without [CLS] and [SEP]."""
        if len(text) <= STRETCH:
            return self._pipeline.encode(valid(text)).ids
        # An int takes four times the memory of its place in a list, so equal ids share one object.
        shared: dict[int, int] = {}
        stretches = self._stretches(valid(text))
        return [shared.setdefault(index, index) for stretch in stretches for index in stretch.ids.tolist()]

    def encode_in_parts(self, texts: Sequence[str]) -> Iterator[Iterable[list[int]]]:
        """For each text its ids, in lists of a bounded length. The short texts are encoded together, on all cores."""
        short = iter(self._pipeline.encode_batch_fast([valid(text) for text in texts if len(text) <= STRETCH]))
        for text in texts:
            if len(text) <= STRETCH:
                yield [next(short).ids]
            else:
                yield (stretch.ids.tolist() for stretch in self._stretches(valid(text)))

    def encode_masked(self, text: str) -> list[int]:
        """As `encode`, but "[MASK]" means the mask token."""
        return self.locate(text, masks=True).ids.tolist()

    def locate(self, text: str, *, masks: bool = False) -> Located:
        """A text's pieces with their places. With `masks`, "[MASK]" is the mask token, and a word."""
        if masks:
            return Located.joined(self._parts_and_masks(text))
        if len(text) <= STRETCH:
            return self._locate_whole(valid(text))
        return Located.joined(self._stretches(valid(text)))

    def _parts_and_masks(self, text: str) -> Iterator[Located]:
        """The text before the first mask, that mask, the text up to the next one, and so on."""
        start = 0
        for part in text.split(MASK):
            end = start + len(part)
            # The mask stands for a piece, and where pieces begin with their space, it stands for that space too.
            kept = part.rstrip(WHITE_SPACE) if end < len(text) and self._mask_token.lstrip else part
            skipped = len(kept) - len(kept.lstrip(WHITE_SPACE)) if start > 0 and self._mask_token.rstrip else 0
            yield self.locate(kept[skipped:]).shifted(start + skipped)
            start = end + len(MASK)
            if end < len(text):
                place = np.array([[end, start]])
                yield Located(np.array([self.mask]), place, place)

    def as_word(self, word: str) -> str:
        """One of a list of words, as it would stand within a sentence."""
        return word

    @property
    def for_word_lists(self) -> "Tokenizer":
        """A tokenizer that itself does what `as_word` does. A tagger keeps it, so other programs read words alike."""
        return self

    def has_word(self, word: str) -> bool:
        """Whether a word of ASCII letters is one piece. This is much faster than to encode it."""
        return word in self.ids

    def show(self, piece_id: int, after: int | None = None) -> str:
        """A piece as people read it. `after` is the piece before it, which by default ends a word."""
        return self.vocabulary[piece_id]

    def show_all(self, ids: Sequence[int]) -> list[str]:
        """The tokens of a sequence, as people read them."""
        return [self.vocabulary[index] for index in ids]

    @abstractmethod
    def piece_id(self, text: str, after: int | None = None) -> int | None:
        """The id of the piece that `show` gives as `text`, or of a word that is one known piece; otherwise None."""

    def pieces_shown_as(self, text: str, after: int) -> set[int]:
        """The pieces that `text` may mean. After punctuation, RoBERTa's "known" has a space before it, or none."""
        usual = self.piece_id(text, after)
        spellings = (self.piece_id(text), self.piece_id(CONTINUATION + text))
        alike = {index for index in spellings if index is not None and self.show(index, after) == text}
        return alike if usual is None else alike | {usual}

    def copy_of_pipeline(self) -> tokenizers.Tokenizer:
        """The library's own object, for an export to add to."""
        return tokenizers.Tokenizer.from_str(self._pipeline.to_str())

    @abstractmethod
    def _locate_whole(self, text: str) -> Located:
        """The pieces of a text that is given to the library in one call."""

    @abstractmethod
    def _stretches(self, text: str) -> Iterator[Located]:
        """The same pieces, a stretch of the text at a time. Their places are those in the whole text."""


def valid(text: str) -> str:
    """Half an emoji is not Unicode, and the library refuses it. One character replaces it, so offsets stay right."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)
