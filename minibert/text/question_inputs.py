"""Questions with their contexts. A long context is read in windows, and each of them holds the whole question.

[CLS] Who left ? [SEP] Ada left early , and [SEP]
[CLS] Who left ? [SEP] , and Grace stayed on [SEP]
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import MinibertError, argument
from .inputs import CONTEXT_WINDOWS, InputFormat, Inputs, Segments
from .sequences import Tokens, join, window_starts
from .tokenizer import Tokenizer
from .words import after_accents

MIN_ROOM = 4  # for the context. Shorter windows would not overlap.


class Window(NamedTuple):
    """One sequence: the question, and a stretch of its context."""

    tokens: Tokens
    first: int  # the place in `tokens` of the stretch's first piece
    offsets: np.ndarray  # [pieces, 2] where each piece of the stretch starts and ends in the context

    def places(self) -> np.ndarray:
        """The tokens at which an answer can start or end: those of the context, unless they are only white space."""
        starts, ends = self.offsets.T
        return self.first + np.flatnonzero(starts < ends)

    def places_within(self, start: int, end: int) -> np.ndarray:
        """The tokens that hold some of `context[start:end]`."""
        starts, ends = self.offsets.T
        return self.first + np.flatnonzero(np.maximum(starts, start) < np.minimum(ends, end))


class QuestionInputs(Inputs):
    """Tokenized pairs of (question, context)."""

    def __init__(self, texts: Sequence[tuple[str, str]], form: InputFormat, tokenizer: Tokenizer) -> None:
        super().__init__(texts, replace(form, long=CONTEXT_WINDOWS, pairs=True), tokenizer, [])
        self.contexts = [context for _, context in texts]
        # Many questions may be asked of one context.
        self._offsets = {context: _piece_offsets(tokenizer, context) for context in dict.fromkeys(self.contexts)}

        self._room = tokenizer.room(form.max_length, pair=True)
        for (question, _), length in zip(texts, self.first.lengths.tolist(), strict=True):
            if self._room - length < MIN_ROOM:
                raise MinibertError(
                    f"the question {question!r:.60} has {length:,} tokens, which leaves no room for its context in a "
                    f"length of {form.max_length}: give the question first and the context second, shorten the "
                    f"question, or train with a higher {argument('max_length')}"
                )

    def cut(self, first: np.ndarray, second: np.ndarray | None) -> list[Segments]:
        assert second is not None
        return [(first, second[stretch]) for stretch in self._stretches(first, second)]

    def count_cut(self) -> int:
        """There is no limit on the number of windows, so nothing is cut."""
        return 0

    def identity(self, row: int) -> bytes:
        """Questions on one context often share their answers, so they stay on one side of a dev split."""
        return self.second[row].tobytes()

    def windows(self, row: int) -> list[Window]:
        return [self._window(row, stretch) for stretch in self._stretches(self.first[row], self.second[row])]

    def window(self, row: int, number: int) -> Window:
        return self._window(row, self._stretches(self.first[row], self.second[row])[number])

    def _stretches(self, question: np.ndarray, context: np.ndarray) -> list[slice]:
        """The pieces of the context that each window holds beside the question."""
        room = self._room - len(question)
        return [slice(start, start + room) for start in window_starts(len(context), room)]

    def _window(self, row: int, stretch: slice) -> Window:
        question, context = self.first[row], self.second[row]
        tokens = join(self.tokenizer, question, context[stretch])
        return Window(tokens, self.tokenizer.second_start(len(question)), self._offsets[self.contexts[row]][stretch])


def _piece_offsets(tokenizer: Tokenizer, text: str) -> np.ndarray:  # [pieces, 2]
    """Where each piece starts and ends, with any last accent that an uncased model drops."""
    offsets = tokenizer.locate(text).offsets.astype(np.int32)
    if not text.isascii():
        offsets[:, 1] = [after_accents(text, end) for end in offsets[:, 1].tolist()]
    return offsets
