"""The answer to each (question, context), as minibert gives it. It needs onnxruntime, tokenizers and numpy.

In a shell:  python serve.py "Who left?" "Ada left early."
In Python:   from serve import Model; Model().predict([("Who left?", "Ada left early.")])
"""

from typing import Any, NamedTuple

import numpy as np

from .base import Graph, print_answers, window_starts
from .places import after_accents, piece_places

MIN_ROOM = 4  # for the context


class Answer(NamedTuple):
    text: str  # `context[start:end]`, which is empty if the model gives no answer
    start: int
    end: int
    score: float  # its probability


class Window(NamedTuple):
    logits: np.ndarray  # [length, 2] for each token, of being the answer's start and its end
    places: np.ndarray  # [length, 2] where each token starts and ends in the context; 0 and 0 if it is not in it


class Model(Graph):
    def predict(self, texts: Any) -> list[Answer]:
        pairs = self.checked(texts)
        return [self.choose(pair[1], self.windows(pair)) for pair in pairs]

    def scores(self, texts: Any) -> np.ndarray:
        """The logits [tokens, 2], with one window's tokens after another's."""
        return np.concatenate([window.logits for pair in self.checked(texts) for window in self.windows(pair)])

    def windows(self, pair: Any) -> list[Window]:
        """A long context is read in windows, and each of them holds the whole question."""
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise ValueError(f"this model reads (question, context), not {pair!r:.60}")
        question, context = self.encode(pair[0]).ids, self.encode(pair[1])
        room = self.room(is_pair=True) - len(question)
        if room < MIN_ROOM:
            raise ValueError(f"the question {pair[0]!r:.60} leaves no room for its context: shorten it")
        ids = context.ids
        places = piece_places(pair[1], context, self.form["space_pieces"])
        places = [(start, after_accents(pair[1], end)) for start, end in places]
        stretches = [slice(start, start + room) for start in window_starts(len(ids), room)]
        logits = self.run([self.join(question, ids[stretch]) for stretch in stretches])
        before = [(0, 0)] * (1 + len(question) + self.form["separators"])
        by_window = [np.array([*before, *places[stretch], (0, 0)]) for stretch in stretches]
        return list(map(Window, logits, by_window))

    def choose(self, context: str, windows: list[Window]) -> Answer:
        """The span whose start and end have the highest logits. To point both at [CLS] is to give no answer."""
        spans, abstentions = [], []  # of (the sum of the two logits, the answer)
        for logits, places in windows:
            odds = np.exp(logits - logits.max(axis=0))
            probabilities = odds / odds.sum(axis=0)
            abstentions.append((logits[0].sum(), Answer("", 0, 0, float(probabilities[0].prod()))))

            tokens = np.flatnonzero(places[:, 0] < places[:, 1])  # those of the context
            if len(tokens) == 0:
                continue
            lengths = tokens - tokens[:, None] + 1  # [starts, ends]
            is_allowed = (lengths >= 1) & (lengths <= self.settings["max_answer_tokens"])
            totals = np.where(is_allowed, logits[tokens, :1] + logits[tokens, 1], -np.inf)  # [starts, ends]
            first, last = tokens[list(np.unravel_index(totals.argmax(), totals.shape))]
            start, end = int(places[first, 0]), int(places[last, 1])
            score = float(probabilities[first, 0] * probabilities[last, 1])
            spans.append((totals.max(), Answer(context[start:end], start, end, score)))

        # Most windows of a long context lack the answer, so the one that is least sure of that speaks for them all.
        if self.settings["may_abstain"] or not spans:
            spans.append(min(abstentions, key=lambda choice: choice[0]))
        return max(spans, key=lambda choice: choice[0])[1]


if __name__ == "__main__":
    print_answers(Model().predict, reads_pairs=True)
