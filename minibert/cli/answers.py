"""What `predict` makes of an estimator's answers: a record for each text, and the cells of that record's line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from ..api.answerer import QuestionAnswerer
from ..api.classifier import Classifier
from ..api.tagger import Entity, Tagger
from ..data.predictions import Prediction
from ..data.rows import Json, Text, Words
from ..errors import MinibertError
from .display import number

MAX_SHOWN_CHARACTERS = 99


class ValueEstimator(Protocol):
    def stream(self, texts: Iterable[Text]) -> Iterator[Json]: ...


def value_records(estimator: ValueEstimator, texts: Iterator[Text], **decision: object) -> Iterator[Prediction]:
    return ({"value": value} for value in estimator.stream(texts, **decision))


def value_cells(record: Prediction) -> list[str]:
    value = record["value"]
    if isinstance(value, float):
        value = number(value)
    elif not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return [value, _shortened(record["text"])]


def label_records(classifier: Classifier, texts: Iterator[Text], **decision: Any) -> Iterator[Prediction]:
    names = classifier.class_names_
    # A model that was fitted on a table of 0 and 1 answers with its columns' numbers, and here they get their names.
    classes = zip(classifier.classes_.tolist(), names, strict=True)
    renamed = {label: name for label, name in classes if str(label) != name}
    for answer, scores in classifier.stream(texts, **decision):
        record: Prediction = {}
        if classifier.thresholds_ is None:
            record["label"] = answer
        else:
            record["labels"] = None if answer is None else [renamed.get(label, label) for label in answer]
        if "min_score" in decision:
            record["answered"] = answer is not None
        record["scores"] = dict(zip(names, scores.tolist(), strict=True))
        yield record


def label_cells(record: Prediction) -> list[str]:
    text = _shortened(record["text"])
    if not record.get("answered", True):
        return ["(unanswered)", "", text]
    labels = record["labels"] if "labels" in record else [record["label"]]
    names = [str(label) for label in labels]
    scores = [f"{record['scores'][name]:.3f}" for name in names]
    return [", ".join(names), ", ".join(scores), text]


def tag_records(tagger: Tagger, texts: Iterator[Text | Words]) -> Iterator[Prediction]:
    for words, tags, scores, entities in tagger.stream(map(_not_a_pair, texts)):
        record = {"words": words, "tags": tags, "scores": scores.max(axis=1).tolist()}
        if entities is not None:
            record["entities"] = [dict(zip(Entity.__annotations__, entity, strict=True)) for entity in entities]
        yield record


def tag_cells(record: Prediction) -> list[str]:
    """The entities; or if the model's tags mark none, each word with its tag."""
    if "entities" in record:
        cells = [f"{entity['text']} ({entity['label']}, {entity['score']:.3f})" for entity in record["entities"]]
        return cells or ["none"]
    tagged = [f"{word}/{tag}" for word, tag in zip(record["words"], record["tags"], strict=True)]
    return [" ".join(tagged)]


def answer_records(answerer: QuestionAnswerer, texts: Iterator[Text]) -> Iterator[Prediction]:
    for text, start, end, score in answerer.stream(texts):
        yield {"answer": text, "start": start, "end": end, "score": score}


def answer_cells(record: Prediction) -> list[str]:
    question, _ = record["text"]
    return [record["answer"] or "(no answer)", f"{record['score']:.3f}", _shortened(question)]


def _not_a_pair(text: Text | Words) -> str | Words:
    if isinstance(text, tuple):
        raise MinibertError("a tagger reads one text in every row, and not a pair: name it with --text-column")
    return text


def _shortened(text: Text) -> str:
    whole = text if isinstance(text, str) else " | ".join(text)
    return whole if len(whole) <= MAX_SHOWN_CHARACTERS else f"{whole[:MAX_SHOWN_CHARACTERS]}…"
