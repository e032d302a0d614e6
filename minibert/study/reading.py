"""How a model reads what was typed: the word behind each token, and the stretches that it never sees."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.pages import shorten
from ..text.auxiliary import auxiliary_sentences
from ..text.inputs import Inputs, Text
from ..text.sequences import Tokens, join
from ..text.wordpiece import Tokenizer
from .attribution import Word

FATES = ("cut", "elsewhere", "shown")  # of a token: never read, read in another window, or in the page's own
MAX_STRETCH = 10_000  # characters; a page leaves out the middle of a longer one


class Reading:
    """The one `text` that `inputs` holds. With `masks`, "[MASK]" in it is the mask token."""

    def __init__(
        self, inputs: Inputs, text: Text, label_words: Sequence[str] = (), question: int = 0, *, masks: bool = False
    ) -> None:
        form, self.tokenizer = inputs.form, inputs.tokenizer
        auxiliary = auxiliary_sentences(form.aux, label_words, form.question, form.template)[question : question + 1]
        self.texts = texts = [text, *auxiliary] if isinstance(text, str) else list(text)  # one for each segment
        self.titles = ["A", "B"] if form.pairs else ["Text", "Added"][: len(texts)]
        encode = self.tokenizer.encode_masked if masks else self.tokenizer.encode
        self.ids = [np.array(encode(text), dtype=np.int64) for text in texts]
        self.spans = [_masked_spans(self.tokenizer, t) if masks else self.tokenizer.word_spans(t) for t in texts]
        # Cutting the tokens' numbers as the tokens themselves are cut tells which ones each window holds.
        numbers = [np.arange(len(ids)) for ids in self.ids]
        self.windows = inputs.fit(numbers[0], numbers[1] if form.pairs else None, question)
        if auxiliary:
            self.windows = [(first, numbers[1]) for first, _ in self.windows]
        self.shown = 0  # the window on the page

    def show_strongest_window(self, words: list[Word]) -> None:
        """Choose the window whose words add most to the logit."""

        def added(numbers: np.ndarray) -> float:
            start, end = self.spans[0][numbers[0]][0], self.spans[0][numbers[-1]][1]
            return sum(word.attribution for word in words if word.segment == 0 and start <= word.start < end)

        if len(self.windows) > 1:
            self.shown = int(np.argmax([added(window[0]) for window in self.windows]))

    def tokens(self) -> Tokens:
        """The sequence of the window shown."""
        return join(self.tokenizer, *(ids[kept] for ids, kept in zip(self.ids, self.windows[self.shown], strict=True)))

    def words(self) -> list[str | None]:
        """For each of those tokens its whole word as typed, and None for [CLS] and [SEP]."""
        words: list[str | None] = [None]
        for text, spans, kept in zip(self.texts, self.spans, self.windows[self.shown], strict=True):
            words += [*(shorten(text[slice(*spans[number])], 100) for number in kept), None]
        return words

    def passages(self) -> list[dict[str, Any]]:
        """Each text as typed, in stretches of one fate."""
        return [self._passage(segment) | {"title": title} for segment, title in enumerate(self.titles)]

    def _passage(self, segment: int) -> dict[str, Any]:
        text, fates = self.texts[segment], np.zeros(len(self.ids[segment]), dtype=int)
        for window in self.windows:
            fates[window[segment]] = FATES.index("elsewhere")
        fates[self.windows[self.shown][segment]] = FATES.index("shown")
        changes = (np.flatnonzero(np.diff(fates)) + 1).tolist()
        edges = [0, *(self._start(segment, number) for number in changes), len(text)]
        names = [FATES[fates[number]] for number in (0, *changes)] if len(fates) else ["shown"]
        stretches = [(shorten(text[edges[n] : edges[n + 1]], MAX_STRETCH), name) for n, name in enumerate(names)]
        return {"stretches": stretches, "tokens": len(fates), "read": int(np.count_nonzero(fates))}

    def _start(self, segment: int, number: int) -> int:
        """The character at which a token starts. A cut can fall within a word."""
        spans, letters = self.spans[segment], 0
        start, end = spans[number]
        while number and spans[number - 1] == (start, end):
            number -= 1
            letters += len(self.tokenizer.vocabulary[self.ids[segment][number]].removeprefix("##"))
        return min(start + letters, end - 1)  # normalising may have made the word longer


def _masked_spans(tokenizer: Tokenizer, text: str) -> list[tuple[int, int]]:
    """As `word_spans`, for the ids of `encode_masked`."""
    spans, offset = [], 0
    for part in text.split("[MASK]"):
        spans += [(offset + start, offset + end) for start, end in tokenizer.word_spans(part)]
        offset += len(part) + len("[MASK]")
        spans.append((offset - len("[MASK]"), offset))
    return spans[:-1]
