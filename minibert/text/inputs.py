"""How a fine-tuned model's texts become sequences. A model is saved with its `InputFormat`."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import MinibertError, argument, check_choice, check_count, in_command
from .auxiliary import AUX_FORMS, QUESTION, TEMPLATE, auxiliary_sentences
from .sequences import LONG_MODES, Tokens, join, share_room, truncate, windows
from .store import TokenStore
from .tokenizer import Tokenizer

CONTEXT_WINDOWS = "context"  # a question answerer's `long`: the first text is whole in each window of the second
Text = str | tuple[str, str]
Segments = tuple[np.ndarray, np.ndarray | None]  # the pieces of a sequence's first text, and of any second one


@dataclass(frozen=True)
class InputFormat:
    """How long a sequence may be, what becomes of a longer text, and what the second segment holds."""

    max_length: int = 512
    long: str = "head"  # one of LONG_MODES, or CONTEXT_WINDOWS
    max_windows: int = 16
    aux: str = "none"  # one of AUX_FORMS
    question: str = QUESTION
    template: str = TEMPLATE
    pairs: bool | None = False  # whether the user gives two texts per row; None if either will do

    def __post_init__(self) -> None:
        check_count("max_length", self.max_length, 5 if self.pairs else 3)
        check_choice("long", self.long, (*LONG_MODES, CONTEXT_WINDOWS))
        check_count("max_windows", self.max_windows, 2)
        check_choice("aux", self.aux, AUX_FORMS)
        if not isinstance(self.template, str) or "{}" not in self.template:
            raise MinibertError(f"the template must hold {{}} where the label goes, as {TEMPLATE!r} does")
        if not isinstance(self.question, str) or not self.question.strip():
            raise MinibertError(f"the question must be some text, such as {QUESTION!r}")
        if self.pairs and self.aux != "none":
            raise MinibertError("BERT reads two segments at most, so pairs of texts cannot take an auxiliary sentence")

    @property
    def per_label(self) -> bool:
        """Whether the model reads one (text, label) pair per label, and answers no or yes."""
        return self.aux in ("aa", "awa")

    def auxiliary_ids(self, tokenizer: Tokenizer, label_words: Sequence[str]) -> list[list[int]]:
        """The pieces of each auxiliary sentence. Each must leave room for a text, and differ from the others."""
        sentences = auxiliary_sentences(self.aux, label_words, self.question, self.template)
        encoded = [tokenizer.encode(sentence) for sentence in sentences]
        seen: dict[tuple[int, ...], str] = {}
        for sentence, ids in zip(sentences, encoded, strict=True):
            if len(ids) >= tokenizer.room(self.max_length, pair=True):
                raise MinibertError(
                    f"the auxiliary sentence {sentence!r} has {len(ids)} tokens, which leaves no room for the text "
                    f"in a length of {self.max_length}: shorten it, or raise {argument('max_length')}"
                )
            if tuple(ids) in seen:
                raise MinibertError(
                    f"{seen[tuple(ids)]!r} and {sentence!r} are the same tokens to this model, so it could not tell "
                    f"the labels apart: give them other words with {argument('label_words')}"
                )
            seen[tuple(ids)] = sentence
        return encoded


class Inputs:
    """Tokenized texts. Sequences are built on demand, because AA has rows × labels of them."""

    def __init__(self, texts: Sequence[Text], form: InputFormat, tokenizer: Tokenizer, words: Sequence[str]) -> None:
        """`words` has the words for each label, of which AA and AWA make their auxiliary sentences."""
        self.form = _settle_pairs(form, texts)
        self.tokenizer = tokenizer
        self.auxiliary = form.auxiliary_ids(tokenizer, words)
        self.first = TokenStore.of(tokenizer, (text if isinstance(text, str) else text[0] for text in texts))
        self.second = TokenStore.of(tokenizer, (text[1] for text in texts if not isinstance(text, str)))

    def __len__(self) -> int:
        return len(self.first)

    def read_as(self, long: str) -> "Inputs":
        """The same texts, with another way of reading the long ones."""
        other = copy.copy(self)
        other.form = replace(self.form, long=long)
        return other

    def sequences(self, row: int, label: int = 0) -> list[Tokens]:
        """A row's one sequence, or its windows. `label` picks the auxiliary sentence under AA and AWA."""
        return [join(self.tokenizer, first, second) for first, second in self.cut(*self.segments(row, label))]

    def segments(self, row: int, label: int = 0) -> Segments:
        """A row's pieces before any cutting. The second segment is its second text, or an auxiliary sentence."""
        if self.form.pairs:
            return self.first[row], self.second[row]
        if self.auxiliary:
            return self.first[row], np.array(self.auxiliary[label], dtype=np.int64)
        return self.first[row], None

    def cut(self, first: np.ndarray, second: np.ndarray | None) -> list[Segments]:
        """Cut a row's segments to length, for each of its sequences.

        Only their lengths matter. So the same call cuts anything else that is known of each piece, such as its word.
        """
        form = self.form
        keep = "head" if form.long == "windows" else form.long
        room = self.tokenizer.room(form.max_length, pair=second is not None)
        if second is not None and form.pairs:
            room, second_room = share_room(len(first), len(second), room)
            second = truncate(second, second_room, keep)
        elif second is not None:  # An auxiliary sentence is kept whole.
            room -= len(second)
        if form.long == "windows":
            return [(window, second) for window in windows(first, room, form.max_windows)]
        return [(truncate(first, room, keep), second)]

    def lengths(self) -> np.ndarray:  # [rows]
        """Each row's length as one sequence, before any cutting."""
        if self.form.pairs:
            return self.first.lengths + self.second.lengths + self.tokenizer.special_count(pair=True)
        if self.auxiliary:
            return self.first.lengths + max(map(len, self.auxiliary)) + self.tokenizer.special_count(pair=True)
        return self.first.lengths + self.tokenizer.special_count()

    def count_cut(self) -> int:
        """The number of rows of which the model does not see every token."""
        too_long = np.flatnonzero(self.lengths() > self.form.max_length)
        if self.form.long != "windows":
            return len(too_long)
        longest_label = max(range(len(self.auxiliary)), key=lambda label: len(self.auxiliary[label]), default=0)
        return sum(self._windows_miss_tokens(row, longest_label) for row in too_long.tolist())

    def _windows_miss_tokens(self, row: int, label: int) -> bool:
        first, second = self.segments(row, label)
        sequences = self.cut(first, second)
        window, kept_second = sequences[0]
        if second is not None and kept_second is not None and len(kept_second) < len(second):
            return True
        return len(sequences) * len(window) < len(first)

    def identity(self, row: int) -> bytes:
        """What rows share if one in train would give the other away in dev: here, all their tokens."""
        if self.form.pairs:
            return self.first[row].tobytes() + b"|" + self.second[row].tobytes()
        return self.first[row].tobytes()

    def arrays(self) -> list[np.ndarray]:
        """All that was made of the texts, by which a resumed run knows its data."""
        return [self.first.ids, self.first.offsets, self.second.ids, self.second.offsets]

    def used_ids(self) -> np.ndarray:
        """Every id that a sequence can hold, in order. Id 0 is among them, since a fast path fills batches with it."""
        is_used = np.zeros(len(self.tokenizer.vocabulary), dtype=bool)
        is_used[[0, self.tokenizer.cls, self.tokenizer.sep]] = True
        is_used[self.first.ids] = True
        is_used[self.second.ids] = True
        for ids in self.auxiliary:
            is_used[ids] = True
        return np.flatnonzero(is_used)


def _settle_pairs(form: InputFormat, texts: Sequence[Text]) -> InputFormat:
    """Refuse texts of the wrong kind. A format that takes either kind is settled on the kind that is given."""
    has_singles = any(isinstance(text, str) for text in texts)
    has_pairs = not all(isinstance(text, str) for text in texts)
    if form.pairs is None:
        if has_singles and has_pairs:
            raise MinibertError("some rows are single texts and others are pairs: give one kind at a time")
        return replace(form, pairs=has_pairs)
    if has_pairs and not form.pairs:
        remedy = "give no second one, or name the one with --text-column" if in_command.get() else "give strings"
        raise MinibertError(f"this model reads a single text in every row, and not a pair: {remedy}")
    if has_singles and form.pairs:
        remedy = "name the second with --pair-column, or --pair" if in_command.get() else "give (first, second)"
        raise MinibertError(f"this model reads a pair of texts in every row: {remedy}")
    return form
