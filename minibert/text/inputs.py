"""How a fine-tuned model's texts become sequences. A model is saved with its `InputFormat`."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import MinibertError, argument, check_choice, check_count, in_command
from .auxiliary import AUX_FORMS, QUESTION, TEMPLATE, auxiliary_sentences
from .sequences import LONG_MODES, Tokens, join, share_room, truncate, windows
from .store import TokenStore
from .wordpiece import Tokenizer

Text = str | tuple[str, str]


@dataclass(frozen=True)
class InputFormat:
    max_length: int = 512
    long: str = "head"
    max_windows: int = 16
    aux: str = "none"
    question: str = QUESTION
    template: str = TEMPLATE
    pairs: bool | None = False  # whether the user gives two texts per row; None if either will do

    def __post_init__(self) -> None:
        check_count("max_length", self.max_length, 5 if self.pairs else 3)
        check_choice("long", self.long, LONG_MODES)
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
        sentences = auxiliary_sentences(self.aux, label_words, self.question, self.template)
        encoded = tokenizer.encode_many(sentences)
        seen: dict[tuple[int, ...], str] = {}
        for sentence, ids in zip(sentences, encoded, strict=True):
            if len(ids) + 4 > self.max_length:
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
        if form.pairs is None:
            form = replace(form, pairs=bool(texts) and not isinstance(texts[0], str))
            if any(isinstance(text, str) == form.pairs for text in texts):
                raise MinibertError("some rows are single texts and others are pairs: give one kind at a time")
        if any(isinstance(text, str) == form.pairs for text in texts):
            if not form.pairs:
                raise MinibertError("this model reads a single text in every row, and not a pair")
            remedy = "name the second with --pair-column, or --pair" if in_command.get() else "give (first, second)"
            raise MinibertError(f"this model reads a pair of texts in every row: {remedy}")
        self.form = form
        self.tokenizer = tokenizer
        self.auxiliary = form.auxiliary_ids(tokenizer, words)
        self.first = TokenStore.of(tokenizer, (text if isinstance(text, str) else text[0] for text in texts))
        self.second = TokenStore.of(tokenizer, (text[1] for text in texts if form.pairs))

    def __len__(self) -> int:
        return len(self.first)

    def read_as(self, long: str) -> "Inputs":
        other = copy.copy(self)
        other.form = replace(self.form, long=long)
        return other

    def sequences(self, row: int, label: int = 0) -> list[Tokens]:
        """A row's one sequence, or its windows. `label` picks the auxiliary sentence under AA and AWA."""
        second = self.second[row] if self.form.pairs else None
        return [join(self.tokenizer, *parts) for parts in self.fit(self.first[row], second, label)]

    def fit(self, first: np.ndarray, second: np.ndarray | None, label: int) -> list[tuple[np.ndarray, ...]]:
        """Cut a row to length: the one or two segments of each of its sequences."""
        form = self.form
        keep = "head" if form.long == "windows" else form.long
        rest: tuple[np.ndarray, ...] = ()
        room = form.max_length - 2
        if second is not None:
            room, second_room = share_room(len(first), len(second), form.max_length - 3)
            rest = (truncate(second, second_room, keep),)
        elif self.auxiliary:  # kept whole; only the text is cut
            rest = (np.array(self.auxiliary[label], dtype=np.int64),)
            room = form.max_length - 3 - len(rest[0])
        parts = windows(first, room, form.max_windows) if form.long == "windows" else [truncate(first, room, keep)]
        return [(part, *rest) for part in parts]

    def lengths(self) -> np.ndarray:
        """Each row's length as one sequence, before any cutting."""
        if self.form.pairs:
            return self.first.lengths + self.second.lengths + 3
        return self.first.lengths + 2 + max((len(ids) + 1 for ids in self.auxiliary), default=0)

    def count_cut(self) -> int:
        """The number of rows of which the model does not see every token."""
        too_long = np.flatnonzero(self.lengths() > self.form.max_length)
        if self.form.long != "windows":
            return len(too_long)
        label = int(np.argmax([len(ids) for ids in self.auxiliary] or [0]))
        cut = 0
        for row in too_long.tolist():
            first, second = self.first[row], self.second[row] if self.form.pairs else None
            parts = self.fit(first, second, label)
            cut += len(parts) * len(parts[0][0]) < len(first) or (second is not None and len(parts[0][1]) < len(second))
        return cut

    def arrays(self) -> list[np.ndarray]:
        """All that was made of the texts."""
        return [self.first.ids, self.first.offsets, self.second.ids, self.second.offsets]

    def used_ids(self) -> np.ndarray:
        """Every id that a sequence can hold, in order. Id 0 is among them, as the engine fills batches with it."""
        used = np.zeros(len(self.tokenizer.vocabulary), dtype=bool)
        used[self.first.ids] = used[self.second.ids] = True
        used[[0, self.tokenizer.cls, self.tokenizer.sep, *(token for ids in self.auxiliary for token in ids)]] = True
        return np.flatnonzero(used)
