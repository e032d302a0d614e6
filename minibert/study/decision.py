"""A model's answer for one text, put into words for a page. `assets/answers.js` shows it."""

import math
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from ..data.pages import isolated, shorten
from ..tasks.answering import Answer
from ..tasks.classification import Classification
from .attribution import Explanation
from .reading import MAX_WORD

MAX_ROWS = 12  # of labels with their scores; a predicted label is never left out
AROUND_ANSWER = 80  # characters of the context, on each side


class Decision(TypedDict, total=False):
    """Every kind of model has an `answer`, and some of the rest."""

    answer: str  # one sentence
    notes: list[str]
    rows: list[dict[str, object]]  # a bar for each label or entity
    explained: str  # what the words' attributions add to
    words: list[dict[str, object]]
    tags: list[dict[str, object]]
    excerpt: tuple[str, str, str]  # a span, between what stands before and after it


def leading_label(task: Classification, scores: np.ndarray) -> int:  # scores: [labels]
    """The best of the predicted labels, or the best of all if none is. With thresholds, the two can differ."""
    [predicted] = task.choose(scores[None])
    return max(predicted or range(len(scores)), key=lambda label: scores[label])


def describe_decision(task: Classification, explanation: Explanation) -> Decision:
    """A classifier's labels."""
    names = task.labels.names
    thresholds = task.thresholds
    scores = np.array([explanation.scores[name] for name in names])
    [predicted] = task.choose(scores[None])
    leader = leading_label(task, scores)
    ranked = sorted(range(len(names)), key=lambda label: (label not in predicted, -scores[label]))
    listed = ranked[: max(MAX_ROWS, len(predicted))]

    notes = []
    if thresholds is None:
        answer = f"The model predicts {_quoted(names[leader])}, with probability {scores[leader]:.3f}."
    elif predicted:
        labels = [_quoted(names[label]) for label in ranked[: len(predicted)]]
        answer = f"The model predicts {' and '.join(labels)}."
        notes.append("It predicts each label whose score reaches that label's threshold.")
    else:
        answer = "The model predicts no label."
        notes.append(f"No score reaches its threshold. The page explains {_quoted(names[leader])}, which scores best.")
    if task.is_per_pair:
        reading = names[task.auxiliary_for(leader)]
        notes.append(f"It reads the text once with each label. This page shows the reading with {_quoted(reading)}.")
        if thresholds is None:
            notes.append("The scores are the readings' probabilities of yes, scaled to sum to 1.")
    if len(listed) < len(names):
        notes.append(f"These are {len(listed):,} of its {len(names):,} labels.")

    rows: list[dict[str, object]] = [
        {"name": names[n], "score": scores[n], "threshold": thresholds and thresholds[n], "isPredicted": n in predicted}
        for n in listed
    ]
    explained = f"the logit of {_quoted(names[leader])}"
    return {"answer": answer, "notes": notes, "rows": rows, "explained": explained, "words": _words(explanation)}


def describe_number(explanation: Explanation, scale: float) -> Decision:
    """A regressor's number. `scale` is the spread of its targets, which says how many decimals matter."""
    decimals = max(0, 3 - math.floor(math.log10(scale)))
    return {
        "answer": f"The model predicts {explanation.logit:,.{decimals}f}.",
        "notes": [f"With every word masked, it predicts {explanation.baseline_logit:,.{decimals}f}."],
        "explained": "the prediction",
        "words": _words(explanation),
    }


def describe_tags(
    words: list[str], tags: list[str], scores: np.ndarray, entities: Sequence[tuple[str, str, int, int, float]] | None
) -> Decision:
    """A tagger's tags, with `scores` as [words, tags]; and its entities, unless its tags mark none."""
    if entities is None:
        answer = "The model tags each word."
    else:
        answer = f"The model finds {len(entities):,} {'entity' if len(entities) == 1 else 'entities'}."
    rows: list[dict[str, object]] = [
        {"name": f"{label} {_quoted(shorten(text, MAX_WORD))}", "score": score, "isPredicted": True}
        for text, label, _, _, score in entities or []
    ]
    tagged: list[dict[str, object]] = [
        {"text": shorten(word, MAX_WORD), "tag": tag, "score": round(score, 3)}
        for word, tag, score in zip(words, tags, scores.max(axis=1).tolist(), strict=True)
    ]
    return {
        "answer": answer,
        "notes": ["Each word has its tag, and that tag's probability."],
        "rows": rows,
        "tags": tagged,
    }


def describe_answer(answer: Answer, context: str) -> Decision:
    """A question answerer's span, with what stands around it."""
    if not answer.text:
        return {"answer": f"The model finds no answer, with probability {answer.score:.3f}."}
    start = max(0, answer.start - AROUND_ANSWER)
    end = answer.end + AROUND_ANSWER
    before = ("…" if start > 0 else "") + context[start : answer.start]
    after = context[answer.end : end] + ("…" if end < len(context) else "")
    return {
        "answer": f"The model answers {_quoted(answer.text)}, with probability {answer.score:.3f}.",
        "notes": [f"That is context[{answer.start}:{answer.end}]."],
        "excerpt": (before, answer.text, after),
    }


def _words(explanation: Explanation) -> list[dict[str, object]]:
    return [
        {"text": shorten(word.text, MAX_WORD), "segment": word.segment, "attribution": word.attribution}
        for word in explanation.words
    ]


def _quoted(text: str) -> str:
    return f"“{isolated(text)}”"
