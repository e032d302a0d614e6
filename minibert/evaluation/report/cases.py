"""What a report looks at: each text, or each word of a tagger's, with its true and chosen labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...data.labels import Encoded
from ...tasks.classification import Classification
from ...tasks.tagging import NO_TAG, Tagging
from ...tasks.tokenized import Truth
from .markup import shown

CONTEXT = 8  # words on either side of a tagged one


@dataclass
class Cases:
    unit: str  # text or word
    texts: list[Any]
    rows: np.ndarray  # [cases] the text that each is from
    true: Encoded
    chosen: Encoded
    scores: np.ndarray  # [cases, labels]
    certainty: np.ndarray  # [cases]
    names: list[str]
    multi_label: bool = False
    places: np.ndarray | None = None  # [cases] of each word in its text

    def __post_init__(self) -> None:
        self.is_right = np.array([true == chosen for true, chosen in zip(self.true, self.chosen, strict=True)])

    @staticmethod
    def of_texts(task: Classification, texts: list[Any], truth: Truth, logits: np.ndarray) -> "Cases":
        scores, rows = task.scores(logits), np.arange(len(texts))
        answers = task.choose(scores), scores, task.certainty(scores)
        return Cases("text", texts, rows, truth.rows, *answers, truth.names, task.labels.multi_label)

    @staticmethod
    def of_words(task: Tagging, texts: list[Any], truth: Truth, logits: np.ndarray) -> "Cases":
        tags, lengths = np.concatenate(truth.rows), list(map(len, texts))  # [words]
        rows, places = np.arange(len(texts)).repeat(lengths), np.concatenate(list(map(np.arange, lengths)))
        kept = tags != NO_TAG
        scores = task.answer(torch.from_numpy(logits[kept]).double()).numpy()
        true, chosen = (list(map(tuple, each[:, None].tolist())) for each in (tags[kept], scores.argmax(axis=1)))
        return Cases(
            "word", texts, rows[kept], true, chosen, scores, scores.max(axis=1), truth.names, places=places[kept]
        )

    def text(self, case: int) -> str:
        text = self.texts[self.rows[case]]
        if self.places is None:
            return shown(text)
        at = self.places[case]
        return shown(" ".join([*text[max(0, at - CONTEXT) : at], f"[{text[at]}]", *text[at + 1 : at + 1 + CONTEXT]]))

    def named(self, labels: tuple[int, ...]) -> str:
        return ", ".join(self.names[label] for label in labels) or "no label"
