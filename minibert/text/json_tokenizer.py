"""The tokenizers of BERT's descendants, as a tokenizer.json defines them: byte-level BPE, and SentencePiece's Unigram.

WordPiece marks the pieces that continue a word. These keep the text's spaces instead, so they mark those that begin
one: RoBERTa spells " the" as "Ġthe", and XLM-R as "▁the". People are shown every family's pieces in BERT's way.
"""

import functools
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import tokenizers

from ..errors import MinibertError
from .boundaries import LETTER, SPACE_PIECES, find_words, kind_of
from .tokenizer import CONTINUATION, MASK, STRETCH, AddedToken, Located, Tokenizer

Definition = dict[str, Any]  # the content of a tokenizer.json
LONE_SPACE = re.compile(r"(?<=\S) (?=\S)")
MARGIN = 200  # characters on each side of a cut, which must give the same pieces with the cut and without it
BROKEN = "\ufffd"  # what some of a character's bytes decode as
MAX_PIECES_OF_CHARACTERS = 12  # A run of pieces that do not make whole characters by then never will.


class JsonTokenizer(Tokenizer):
    """`special` has the special tokens by role, "unk" and "mask" among them. `settings` are only kept, for saving."""

    def __init__(
        self, definition: Definition, special: Mapping[str, str], settings: Mapping[str, object], *, has_segments: bool
    ) -> None:
        self.definition = json.dumps(definition, ensure_ascii=False)
        self.special = dict(special)
        self.settings = dict(settings)

        model = definition["model"]
        added = {token["content"]: token for token in definition["added_tokens"]}
        self.ids = _ids_of_pieces(model) | {content: token["id"] for content, token in added.items()}
        self.vocabulary = [f"[no token {index}]" for index in range(max(self.ids.values()) + 1)]
        for piece, index in self.ids.items():
            self.vocabulary[index] = piece
        self.unk = self.ids[special["unk"]]
        self.mask = self.ids[special["mask"]]
        mask = added[special["mask"]]
        self._mask_token = AddedToken(MASK, lstrip=mask["lstrip"], rstrip=mask["rstrip"])
        self._added = set(added)

        # Special tokens that come after the mask were added later, to be written in texts: to mark entities, say.
        built_in = {content for content, token in added.items() if token["special"] and token["id"] < self.mask}
        self._control = built_in | set(special.values())
        plain = _without_control_tokens(definition, self._control, self.vocabulary)
        self._pipeline = tokenizers.Tokenizer.from_str(json.dumps(plain))
        self._take_frame(has_segments)

    def _take_frame(self, has_segments: bool) -> None:
        """See which special tokens the library puts around texts. From then on, `sequences.join` adds them."""
        text = self._pipeline.encode("a", add_special_tokens=False).ids
        single = self._pipeline.encode("a")
        pair = self._pipeline.encode("a", "a")
        self.cls = single.ids[0]
        self.sep = single.ids[-1]
        self.separators = len(pair.ids) - len(single.ids) - len(text)
        self.second_segment = pair.type_ids[-1] if has_segments else 0
        expected_pair = [self.cls, *text, *[self.sep] * self.separators, *text, self.sep]
        second_types = [self.second_segment] * (len(text) + 1)
        has_other_types = has_segments and pair.type_ids != [0] * self.second_start(len(text)) + second_types
        if single.ids != [self.cls, *text, self.sep] or pair.ids != expected_pair or has_other_types:
            raise MinibertError("minibert reads a text only between two special tokens, as BERT and RoBERTa do")
        self._pipeline.post_processor = None

    def as_word(self, word: str) -> str:
        return f" {word}"

    @functools.cached_property
    def for_word_lists(self) -> Tokenizer:
        splitter = self._pipeline.pre_tokenizer
        if not isinstance(splitter, tokenizers.pre_tokenizers.ByteLevel) or splitter.add_prefix_space:
            return self
        definition = json.loads(self.definition)
        definition["pre_tokenizer"]["add_prefix_space"] = True
        settings = self.settings | {"add_prefix_space": True}
        return JsonTokenizer(definition, self.special, settings, has_segments=self.second_segment > 0)

    def has_word(self, word: str) -> bool:
        return any(space + word in self.ids for space in SPACE_PIECES)

    def show(self, piece_id: int, after: int | None = None) -> str:
        return self._readable(self._decode([piece_id]), follows_letter=after is None or self._ends_in_letter(after))

    def show_all(self, ids: Sequence[int]) -> list[str]:
        """Where a character's bytes are in several pieces, each shows the character: "😀 1/2" and "😀 2/2"."""
        shown: list[str] = []
        follows_letter = False
        while len(shown) < len(ids):
            run = self._first_characters(ids[len(shown) : len(shown) + MAX_PIECES_OF_CHARACTERS])
            readable = self._readable(self._decode(run), follows_letter)
            if len(run) == 1:
                shown.append(readable)
            else:
                shown += [f"{readable} {number + 1}/{len(run)}" for number in range(len(run))]
            follows_letter = self._ends_in_letter(*run)
        return shown

    def _first_characters(self, ids: Sequence[int]) -> Sequence[int]:
        """The fewest first pieces that make whole characters; or the first alone, if a window has cut them."""
        for count in range(1, len(ids) + 1):
            if BROKEN not in self._decode(ids[:count]):
                return ids[:count]
        return ids[:1]

    def _decode(self, ids: Sequence[int]) -> str:
        """The text that some pieces stand for, with any space before it."""
        pieces = [self.vocabulary[index] for index in ids]
        if self._added.intersection(pieces):  # These are stored as they are written.
            return "".join(pieces)
        return self._pipeline.decoder.decode(["a", *pieces]).removeprefix("a")  # It drops a first piece's space.

    def _ends_in_letter(self, *ids: int) -> bool:
        if self.vocabulary[ids[-1]] in self._control:
            return ids[-1] in (self.mask, self.unk)
        return kind_of(self._decode(ids)[-1:] or " ") == LETTER

    def _readable(self, text: str, follows_letter: bool) -> str:
        if text.isspace():
            text = text.replace(" ", "␣")
        elif follows_letter and text and kind_of(text[0]) == LETTER and text not in self._control:
            text = CONTINUATION + text
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text.removeprefix(" "))

    def piece_id(self, text: str, after: int | None = None) -> int | None:
        if text == MASK:
            return self.mask
        if text in self._added:
            return self.ids[text]
        if text.startswith(CONTINUATION) and len(text) > len(CONTINUATION):
            return self._piece_without_space(text.removeprefix(CONTINUATION))
        if not text or kind_of(text[0]) != LETTER:  # Most punctuation follows its word with no space.
            return self._piece_without_space(text)
        if after == self.cls:  # A text's first word has no space before it.
            return self._only_piece(text)
        return self._only_piece(self.as_word(text))

    def _only_piece(self, text: str) -> int | None:
        ids = self.encode(text)
        return ids[0] if len(ids) == 1 and ids[0] != self.unk else None

    def _piece_without_space(self, text: str) -> int | None:
        """The vocabulary spells a piece either as it is written, or a byte at a time."""
        for index in (self.ids.get(text), self._only_piece(text)):
            if index is not None and self._decode([index]) == text:
                return index
        return None

    def _locate_whole(self, text: str) -> Located:
        return find_words(text, self._pipeline.encode(text))

    def _stretches(self, text: str) -> Iterator[Located]:
        start = 0
        while start < len(text):
            spaces = (space.start() for space in LONE_SPACE.finditer(text, start + STRETCH))
            end = next((place for place in spaces if self._can_cut(text, place)), len(text))
            yield self._locate_whole(text[start:end]).shifted(start)
            start = end

    def _can_cut(self, text: str, place: int) -> bool:
        """A piece seldom reaches over a space, but an added token may."""
        before = text[max(0, place - MARGIN) : place]
        after = text[place : place + MARGIN]
        encode = self._pipeline.encode
        return encode(before).ids + encode(after).ids == encode(before + after).ids


def _is_unigram(model: Definition) -> bool:
    """Unigram lists its pieces, each with its log-probability. BPE maps each piece to its id."""
    return isinstance(model["vocab"], list)


def _ids_of_pieces(model: Definition) -> dict[str, int]:
    if _is_unigram(model):
        return {piece: index for index, (piece, _) in enumerate(model["vocab"])}
    return model["vocab"]


def _without_control_tokens(definition: Definition, control: Collection[str], vocabulary: list[str]) -> Definition:
    """A definition under which no text gives a control token, and every other token keeps its id.

    The library has a switch that stops it from looking for them. But a copy forgets that, and Unigram still finds them.
    """
    model = dict(definition["model"])
    if _is_unigram(model):
        scores = [score for _, score in model["vocab"]]
        scores += [min(scores)] * (len(vocabulary) - len(scores))
        # No space reaches the model, since each has become "▁". So it never finds a piece that holds one.
        pieces = [f" {piece}" if piece in control else piece for piece in vocabulary]
        model["vocab"] = list(zip(pieces, scores, strict=True))
    else:
        model["vocab"] = {piece: index for index, piece in enumerate(vocabulary)}
        merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
        model["merges"] = [merge for merge in merges if "".join(merge) not in control]
    added = [token for token in definition["added_tokens"] if token["content"] not in control]
    return definition | {"model": model, "added_tokens": added}
