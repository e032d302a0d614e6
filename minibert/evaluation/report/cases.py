"""What a report on labels looks at: each text, or each of a tagger's words, with its true and its predicted labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.labels import Encoded, to_matrix
from ...data.rows import Text, Words
from ...tasks.classification import Classification
from ...tasks.entities import Found
from ...tasks.tag_targets import scored_parts, true_texts
from ...tasks.tagging import Tagging
from ...tasks.tokenized import Truth

CONTEXT = 8  # words that are shown on either side of a tagged one


@dataclass(frozen=True, kw_only=True)
class Cases:
    texts: list[Text] | list[Words]
    names: list[str]  # of the labels, including any that the model lacks
    rows: np.ndarray  # [cases] the text that each is from
    true: Encoded
    predicted: Encoded
    scores: np.ndarray  # [cases, the model's labels]
    certainty: np.ndarray  # [cases]
    multi_label: bool = False
    places: np.ndarray | None = None  # [cases] where each is in its text, if the cases are words
    entities: list[Found] | None = None  # of each text, if its words' tags mark any

    @staticmethod
    def of_texts(task: Classification, texts: list[Text], truth: Truth, logits: np.ndarray) -> "Cases":
        scores = task.scores(logits)
        return Cases(
            texts=texts,
            names=truth.names,
            rows=np.arange(len(texts)),
            true=truth.rows,
            predicted=task.choose(scores),
            scores=scores,
            certainty=task.certainty(scores),
            multi_label=task.labels.multi_label,
        )

    @staticmethod
    def of_words(task: Tagging, texts: list[str] | list[Words], truth: Truth, logits: np.ndarray) -> "Cases":
        parts = [text.parts for text in true_texts(truth)]
        rows = np.arange(len(texts)).repeat(list(map(len, truth.rows)))  # [parts]
        places = np.concatenate([each.starts_word.cumsum() - 1 for each in parts])  # [parts] each one's word
        is_scored = scored_parts(truth)
        scores = task.scores(logits[is_scored])
        return Cases(
            texts=[each.words(text) for each, text in zip(parts, texts, strict=True)],
            names=truth.names,
            rows=rows[is_scored],
            true=[(tag,) for tag in np.concatenate(truth.rows)[is_scored].tolist()],
            predicted=[(tag,) for tag in scores.argmax(axis=1).tolist()],
            scores=scores,
            certainty=scores.max(axis=1),
            places=places[is_scored],
            entities=task.found(truth, logits.argmax(axis=1)) if task.has_entities else None,
        )

    @property
    def unit(self) -> str:
        return "text" if self.places is None else "word"

    @cached_property
    def is_right(self) -> np.ndarray:  # [cases]
        return np.array([true == predicted for true, predicted in zip(self.true, self.predicted, strict=True)])

    @property
    def is_true(self) -> np.ndarray:  # [cases, the model's labels]
        return to_matrix(self.true, len(self.names))[:, : self.scores.shape[1]]

    def text(self, case: int) -> Text | Words:
        """The case's text; or its word in brackets, among that word's neighbours."""
        text = self.texts[self.rows[case]]
        if self.places is None:
            return text
        place = self.places[case]
        before = text[max(0, place - CONTEXT) : place]
        after = text[place + 1 : place + 1 + CONTEXT]
        return " ".join([*before, f"[{text[place]}]", *after])

    def outcome(self, case: int) -> str:
        return f"labelled {self._named(self.true[case])}; predicted {self._named(self.predicted[case])}"

    def _named(self, labels: tuple[int, ...]) -> str:
        return ", ".join(self.names[label] for label in labels) or "no label"
