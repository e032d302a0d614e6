"""A classifier's answer for one text, put into words for a page."""

from typing import Any

import numpy as np

from ..data.pages import shorten
from ..tasks.classification import Classification
from .attribution import Explanation
from .reading import MAX_WORD

MAX_ROWS = 12  # of labels with their scores; a predicted label is never left out


def leading_label(task: Classification, scores: np.ndarray) -> int:  # scores: [labels]
    """The best of the predicted labels, or the best of all if none is. With thresholds, the two can differ."""
    [predicted] = task.choose(scores[None])
    return max(predicted or range(len(scores)), key=lambda label: scores[label])


def describe_decision(task: Classification, explanation: Explanation) -> dict[str, Any]:
    names = task.labels.names
    thresholds = task.thresholds
    scores = np.array([explanation.scores[name] for name in names])
    [predicted] = task.choose(scores[None])
    leader = leading_label(task, scores)
    ranked = sorted(range(len(names)), key=lambda label: (label not in predicted, -scores[label]))
    listed = ranked[: max(MAX_ROWS, len(predicted))]

    notes = []
    if thresholds is None:
        answer = f"The model predicts “{names[leader]}”, with probability {scores[leader]:.3f}."
    elif predicted:
        answer = f"The model predicts {' and '.join(f'“{names[label]}”' for label in ranked[: len(predicted)])}."
        notes.append("It predicts each label whose score reaches that label's threshold.")
    else:
        answer = "The model predicts no label."
        notes.append(f"No score reaches its threshold. The words below are for “{names[leader]}”, which scores best.")
    if task.is_per_pair:
        reading = names[task.auxiliary_for(leader)]
        notes.append(f"It reads the text once with each label. This page shows the reading with “{reading}”.")
        if thresholds is None:
            notes.append("The scores are the readings' probabilities of yes, scaled to sum to 1.")
    if len(listed) < len(names):
        notes.append(f"These are {len(listed):,} of its {len(names):,} labels.")

    rows = [
        {"name": names[n], "score": scores[n], "threshold": thresholds and thresholds[n], "isPredicted": n in predicted}
        for n in listed
    ]
    words = [(shorten(word.text, MAX_WORD), round(word.attribution, 5)) for word in explanation.words]
    return {"answer": answer, "notes": notes, "rows": rows, "label": names[leader], "words": words}
