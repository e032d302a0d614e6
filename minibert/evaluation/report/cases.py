"""What a report on labels looks at: each text, or each of a tagger's words, with its true and its predicted labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.labels import Encoded, to_matrix
from ...data.origins import TextsWithOrigin, origin_of
from ...data.pages import isolated
from ...data.predictions import Record
from ...data.rows import Text, Words
from ...tasks.classification import Classification
from ...tasks.tag_targets import scored_parts, true_texts
from ...tasks.tagging import Choices, Tagging
from ...tasks.tokenized import Truth
from ...text.word_inputs import Parts
from .quotations import Quotation, excerpt_around, text_cells

OUTCOMES = ("found", "missed", "wrongly given")  # of a label, where a text may have several


@dataclass(frozen=True, kw_only=True)
class Cases:
    texts: list[Text]
    names: list[str]  # of the labels, including any that the model lacks
    rows: np.ndarray  # [cases] the text that each is from
    true: Encoded
    predicted: Encoded
    scores: list[dict[int, float]]  # of each case's true and predicted labels, apart from any that the model lacks
    certainty: np.ndarray  # [cases]
    all_scores: np.ndarray | None = None  # [cases, the model's labels], if the cases are texts
    thresholds: list[float] | None = None  # of the model's labels, if a text may have any number of them
    label_words: list[str] | None = None  # that stand for the model's labels, if it reads them
    words: np.ndarray | None = None  # [cases, 3] if the cases are words: each one's number, start and end in its text

    @staticmethod
    def of_texts(task: Classification, texts: list[Text], truth: Truth, logits: np.ndarray) -> "Cases":
        scores = task.scores(logits)  # [texts, labels]
        predicted = task.choose(scores)
        own_scores = []
        for row, true, chosen in zip(scores, truth.rows, predicted, strict=True):
            own_scores.append({label: float(row[label]) for label in (*true, *chosen) if label < len(row)})
        return Cases(
            texts=texts,
            names=truth.names,
            rows=np.arange(len(texts)),
            true=truth.rows,
            predicted=predicted,
            scores=own_scores,
            certainty=task.certainty(scores),
            all_scores=scores,
            thresholds=task.thresholds,
            label_words=task.words if task.is_per_pair else None,
        )

    @staticmethod
    def of_words(task: Tagging, texts: list[str] | list[Words], truth: Truth, choices: Choices) -> "Cases":
        rows = np.arange(len(texts)).repeat(list(map(len, truth.rows)))  # [parts]
        words = [_words_of_parts(text, true.parts) for text, true in zip(texts, true_texts(truth), strict=True)]
        strings = [text if isinstance(text, str) else " ".join(text) for text in texts]
        is_scored = scored_parts(truth)
        true = np.concatenate(truth.rows)[is_scored].tolist()
        predicted, certainty, true_scores = (values[is_scored].tolist() for values in choices)
        own_scores = [{tag: score} for tag, score in zip(predicted, certainty, strict=True)]
        for scores, tag, score in zip(own_scores, true, true_scores, strict=True):
            if tag < len(task.tags):
                scores[tag] = score
        return Cases(
            texts=TextsWithOrigin(strings, origin_of(texts, len(texts))),
            names=truth.names,
            rows=rows[is_scored],
            true=[(tag,) for tag in true],
            predicted=[(tag,) for tag in predicted],
            scores=own_scores,
            certainty=np.array(certainty),
            words=np.concatenate(words)[is_scored],
        )

    @property
    def multi_label(self) -> bool:
        return self.thresholds is not None

    @property
    def unit(self) -> str:
        return "text" if self.words is None else "word"

    @cached_property
    def is_right(self) -> np.ndarray:  # [cases]
        return np.array([true == predicted for true, predicted in zip(self.true, self.predicted, strict=True)])

    def each_yes_or_no(self) -> tuple[np.ndarray, np.ndarray]:  # each [cases, the model's labels]
        """If multi-label: every label's score, and whether it is true."""
        assert self.all_scores is not None
        return self.all_scores, to_matrix(self.true, len(self.names))[:, : self.all_scores.shape[1]]

    def outcomes(self, case: int) -> dict[str, list[int]]:
        """The case's labels, under each of `OUTCOMES`."""
        true, predicted = set(self.true[case]), set(self.predicted[case])
        groups = (true & predicted, true - predicted, predicted - true)
        return {outcome: sorted(labels) for outcome, labels in zip(OUTCOMES, groups, strict=True)}

    def quotation(self, case: int) -> Quotation:
        groups: dict[str, Sequence[int]] = {"labelled": self.true[case], "predicted": self.predicted[case]}
        if self.multi_label:
            groups = {outcome: labels for outcome, labels in self.outcomes(case).items() if labels}
        elif self.is_right[case]:
            groups = {"rightly predicted": self.true[case]}
        clauses = []
        for title, labels in groups.items():
            scored = [f"{isolated(self.names[label])} ({self._written_score(case, label)})" for label in labels]
            clauses.append(f"{title} {', '.join(scored)}")
        caption = "; ".join(clauses)
        if self.words is None:
            return Quotation(self.rows[case], caption)
        number, start, end = self.words[case].tolist()
        return Quotation(self.rows[case], f"word {number}, {caption}", (start, end))

    def record(self, case: int) -> Record:
        """The case's cells in a CSV. A word comes with its surroundings, since a long text may have hundreds wrong."""
        text = self.texts[self.rows[case]]
        record: Record = {"label": self._listed(self.true[case]), "predicted": self._listed(self.predicted[case])}
        if self.multi_label:
            outcomes = self.outcomes(case)
            for outcome in ("missed", "wrongly given"):
                scored = [f"{self.names[label]} ({self._written_score(case, label)})" for label in outcomes[outcome]]
                record[outcome.replace(" ", "_")] = ", ".join(scored)
        else:
            record["score"] = round(float(self.certainty[case]), 4)
        if self.words is None:
            return record | text_cells(text)
        assert isinstance(text, str)
        number, start, end = self.words[case].tolist()
        first, last = excerpt_around(text, (start, end))
        return {"word_number": number, "word": text[start:end], **record, "context": text[first:last]}

    def _written_score(self, case: int, label: int) -> str:
        score = self.scores[case].get(label)
        return "the model lacks it" if score is None else f"{score:.3f}"

    def _listed(self, labels: Iterable[int]) -> str:
        return ", ".join(self.names[label] for label in labels)


def _words_of_parts(text: Sequence[str], parts: Parts) -> np.ndarray:  # [parts, 3]
    """For each part, its word's number from 1, and that word's start and end. A list's words are joined by spaces."""
    numbers = parts.starts_word.cumsum()  # [parts]
    if parts.places is not None:
        return np.column_stack([numbers, parts.places])
    lengths = np.array([len(word) for word in text])  # [words]
    ends = (lengths + 1).cumsum() - 1  # [words]
    return np.column_stack([numbers, (ends - lengths)[numbers - 1], ends[numbers - 1]])
