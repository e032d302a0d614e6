"""How a model reads what was typed: the word behind each token, and the stretches that it never sees."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from ..data.pages import shorten
from ..text.auxiliary import auxiliary_sentences
from ..text.inputs import Inputs, Text
from ..text.sequences import NO_WORD, Tokens, join, join_words, which_text
from ..text.words import split_text
from .attribution import Word

# A piece's fate: it is never read, is read in another window, or is in the window that the page shows.
CUT, ELSEWHERE, SHOWN = range(3)
FATE_NAMES = ("cut", "elsewhere", "shown")
MAX_STRETCH = 10_000  # characters; a page leaves out the middle of a longer one
MAX_WORD = 100  # characters


class Passage(TypedDict):
    """One text as typed, for a page."""

    stretches: list[tuple[str, str]]  # each with the name of its fate
    tokens: int
    read: int  # how many of the tokens are in some window
    title: str


class Reading:
    """The one `text` that `inputs` holds. With `masks`, "[MASK]" in it is the mask token."""

    def __init__(
        self, inputs: Inputs, text: Text, label_words: Sequence[str] = (), question: int = 0, *, masks: bool = False
    ) -> None:
        form = inputs.form
        auxiliary = auxiliary_sentences(form.aux, label_words, form.question, form.template)
        if not isinstance(text, str):
            titled = {"A": text[0], "B": text[1]}
        elif auxiliary:
            titled = {"Text": text, "Added": auxiliary[question]}
        else:
            titled = {"Text": text}
        self.tokenizer = inputs.tokenizer
        self.masks = masks
        self.titles = list(titled)
        self.texts = [split_text(self.tokenizer, part, masks=masks) for part in titled.values()]  # one per segment

        # For each window, the indices of the pieces that it holds of each text.
        self.windows: list[list[np.ndarray]] = []
        indices = [np.arange(len(part.ids)) for part in self.texts]
        for first, second in inputs.cut(indices[0], indices[1] if len(indices) > 1 else None):
            self.windows.append([first] if second is None else [first, second])
        self.shown = 0  # the window on the page

    def show_strongest_window(self, words: list[Word]) -> None:
        """Choose the window whose words add most to the logit."""
        if len(self.windows) == 1:
            return
        text = self.texts[0]
        totals = []
        for kept, *_ in self.windows:
            start, _ = text.span(text.words[kept[0]])
            _, end = text.span(text.words[kept[-1]])
            totals.append(sum(word.attribution for word in words if word.segment == 0 and start <= word.start < end))
        self.shown = int(np.argmax(totals))

    def tokens(self) -> Tokens:
        """The sequence of the window shown."""
        ids = [text.ids[kept] for text, kept in zip(self.texts, self.windows[self.shown], strict=True)]
        return join(self.tokenizer, *ids)

    def segments(self) -> list[int]:
        """For each of those tokens, which of the texts it is in. The model itself may not be told."""
        return which_text(self.tokenizer, *self.windows[self.shown]).tolist()

    def words(self) -> list[str | None]:
        """For each of those tokens its whole word as typed, and None for a special token."""
        numbers = [text.words[kept] for text, kept in zip(self.texts, self.windows[self.shown], strict=True)]
        return [
            None if word == NO_WORD else shorten(self.texts[segment].as_typed(word), MAX_WORD)
            for segment, word in zip(self.segments(), join_words(self.tokenizer, *numbers), strict=True)
        ]

    def passages(self) -> list[Passage]:
        """Each text as typed, in stretches of one fate."""
        return [self._passage(segment) for segment in range(len(self.texts))]

    def _passage(self, segment: int) -> Passage:
        text = self.texts[segment]
        fates = np.full(len(text.ids), CUT)  # [pieces]
        for window in self.windows:
            fates[window[segment]] = ELSEWHERE
        fates[self.windows[self.shown][segment]] = SHOWN

        piece_starts = self.tokenizer.locate(text.text, masks=self.masks).offsets[:, 0]  # A cut can fall within a word.
        stretches = []
        start = 0
        for last in np.flatnonzero(np.diff(fates)).tolist():  # the last piece of each stretch that another follows
            end = int(piece_starts[last + 1])
            stretches.append((shorten(text.text[start:end], MAX_STRETCH), FATE_NAMES[fates[last]]))
            start = end
        last_fate = fates[-1] if len(fates) > 0 else SHOWN
        stretches.append((shorten(text.text[start:], MAX_STRETCH), FATE_NAMES[last_fate]))
        read = int(np.count_nonzero(fates != CUT))
        return Passage(stretches=stretches, tokens=len(fates), read=read, title=self.titles[segment])
