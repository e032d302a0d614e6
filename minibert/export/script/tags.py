"""Each string's entities, or each word's tag, as minibert gives them. It needs onnxruntime, tokenizers and numpy.

In a shell:  python serve.py "Ada lives in London."
In Python:   from serve import Model; Model().predict(["Ada lives in London."])
"""

import itertools
import re
import string
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from .base import Graph, print_answers, window_starts
from .places import after_accents, piece_places

# People type these against a word, and tagged corpora have them as words of their own.
OPENING_MARKS = "([{\"'“‘„«¿¡"
CLOSING_MARKS = ".,;:!?)]}\"'”’»…"
POSSESSIVES = ("'s", "’s", "'S", "’S")
TAG = re.compile(r"([BIMELSU])[-_](.+)|([BI])")  # such as B-PER


class Piece(NamedTuple):
    word: int  # its number, as the tokenizer counts words
    start: int
    end: int  # A piece that is only a space ends where it starts.


class Part(NamedTuple):
    """What BERT takes for a word, within a word of the user's."""

    first_piece: int
    start: int
    end: int


class Model(Graph):
    def predict(self, texts: Any) -> list[list]:
        """For each list of words, as many tags; or for each string, a list of (start, end, label)."""
        answers = []
        for text in self.checked(texts):
            scores, places = self.read(text)
            tags = [self.settings["tags"][best] for best in scores.argmax(axis=1)]
            answers.append(self.spans(tags, places) if isinstance(text, str) else tags)
        return answers

    def scores(self, texts: Any) -> np.ndarray:
        """The probabilities [words, tags], with one text's words after another's."""
        return np.concatenate([self.read(text)[0] for text in self.checked(texts)])

    def read(self, text: Any) -> tuple[np.ndarray, list[tuple[int, int]]]:
        """The scores [words, tags]; and for a string, each word's place. There "Coca-Cola" is three words."""
        ids: list[int] = []
        first_pieces, places = [], []
        if isinstance(text, str):
            for offset, word in typed_words(text):
                parts = self.parts(word)
                first_pieces += [len(ids) + piece for piece, _, _ in parts]
                places += [(offset + start, offset + end) for _, start, end in parts]
                ids += self.word_ids(word) if parts else []
        else:
            for word in self.checked(text):
                first_pieces.append(len(ids))
                ids += self.word_ids(word)

        # Where two windows overlap, each tags its nearer half, so that a word has context on both sides.
        room = self.room(is_pair=False)
        starts = np.array(window_starts(len(ids), room))
        scores = np.array(self.run([self.join(ids[start : start + room]) for start in starts]))
        pieces = np.array(first_pieces, int)
        windows = np.searchsorted((starts[:-1] + room + starts[1:]) // 2, pieces, side="right")  # [words]
        return scores[windows, pieces - starts[windows] + 1], places

    def word_ids(self, word: str) -> list[int]:
        return self.encode(self.form["space"] + word).ids or [self.form["unk"]]

    def parts(self, word: str) -> list[Part]:
        """The three parts of "Coca-Cola", or the one of "Paris". An invisible word has none."""
        if word.isascii() and word.isalnum():  # This is most words, and they need not be tokenized to tell.
            return [Part(0, 0, len(word))]
        text = self.form["space"] + word
        encoding = self.encode(text)
        places = piece_places(text, encoding, self.form["space_pieces"])
        pieces = [Piece(number, *place) for number, place in zip(encoding.word_ids, places, strict=True)]

        parts: list[Part] = []
        for number, piece in enumerate(pieces):
            if piece.start == piece.end:
                continue
            if not parts:
                parts.append(Part(0, piece.start, piece.end))
                continue
            before = pieces[number - 1]
            if self.goes_on(text, parts[-1], before, piece):
                parts[-1] = parts[-1]._replace(end=piece.end)
            elif before.start == before.end and before.word == piece.word:  # The new part begins with that space.
                parts.append(Part(number - 1, piece.start, piece.end))
            else:
                parts.append(Part(number, piece.start, piece.end))

        shift = len(self.form["space"])  # The places are wanted in the word, without the space before it.
        return [Part(first, start - shift, after_accents(text, end) - shift) for first, start, end in parts]

    def goes_on(self, text: str, part: Part, before: Piece, piece: Piece) -> bool:
        """Whether a piece belongs to the part that comes before it."""
        if piece.start < part.end:  # They hold bytes of the same character.
            return True
        if self.form["space"]:  # This tokenizer keeps the spaces, and does not split words by BERT's rule.
            return not is_alone(text[part.end - 1]) and not is_alone(text[piece.start])
        return piece.word == before.word

    def spans(self, tags: list, places: list[tuple[int, int]]) -> list[tuple[int, int, Any]]:
        """The entities; or every word with its tag, if the tags mark no entities."""
        if not self.settings["has_entities"]:
            return [(start, end, tag) for tag, (start, end) in zip(tags, places, strict=True)]

        words: list[tuple[int, int, Any]] = []
        for tag, (start, end) in zip(tags, places, strict=True):
            if words and words[-1][1] == start and tag == self.settings["inner"].get(words[-1][2]):
                words[-1] = (words[-1][0], end, words[-1][2])  # It is tagged as the rest of the last word.
            else:
                words.append((start, end, tag))

        entities: list[tuple[int, int, Any]] = []
        open_label = None
        for start, end, tag in words:
            found = TAG.fullmatch(str(tag))
            if not found:
                open_label = None
                continue
            mark, label = found[1] or found[3], found[2] or "entity"
            if mark in "IMEL" and label == open_label:
                start = entities.pop()[0]
            entities.append((start, end, label))
            open_label = label if mark in "BIM" else None
        return entities


def typed_words(text: str) -> list[tuple[int, str]]:
    """A string's words as a tagged corpus has them, each with its start: `(Ada's)` is `(`, `Ada`, `'s` and `)`."""
    found = []
    for match in re.finditer(r"\S+", text):
        typed, start = match[0], match.start()
        rest = typed.lstrip(OPENING_MARKS)
        bare = rest.rstrip(CLOSING_MARKS)
        words = [typed]
        if bare and typed not in POSSESSIVES:
            middle = [bare[:-2], bare[-2:]] if bare.endswith(POSSESSIVES) else [bare]
            closing = ["".join(run) for _, run in itertools.groupby(rest.removeprefix(bare))]
            words = [*typed.removesuffix(rest), *middle, *closing]
        for word in words:
            found.append((start, word))
            start += len(word)
    return found


def is_alone(char: str) -> bool:
    """Each punctuation mark and each Chinese character is a word of its own."""
    is_chinese = unicodedata.name(char, "").startswith(("CJK UNIFIED IDEOGRAPH", "CJK COMPATIBILITY IDEOGRAPH"))
    return is_chinese or char in string.punctuation or unicodedata.category(char).startswith("P")


if __name__ == "__main__":
    print_answers(Model().predict, reads_pairs=False)
