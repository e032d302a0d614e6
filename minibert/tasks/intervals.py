"""How far a score might move on another sample of as many rows."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from .regression import Regression, regression_scores
from .task import Scores, Task
from .tokenized import Truth

Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations of its mean
RESAMPLES = 500
MAX_RESAMPLED_ROWS = 2000
MIN_CASES = 8  # With fewer, even a perfect score has an interval that spans over a third of the scale.
WORDS_PER_CASE = 20  # A sentence's words are right or wrong together, but a long document is more than one case.

Interval = tuple[float, float]


def wilson_interval(right: float, count: float) -> tuple[float, float]:
    """Wilson's 95% confidence interval of a share, such as an accuracy: `right` answers out of `count`.

    Returns (low, high), each from 0 to 1. Unlike a bootstrap interval, it has a width even where every answer is right.
    With a count of 0, it is (0, 1).
    """
    if not count:
        return 0.0, 1.0
    centre = right + Z**2 / 2
    spread = Z * math.sqrt(right * (count - right) / count + Z**2 / 4)
    low = (centre - spread) / (count + Z**2)
    high = (centre + spread) / (count + Z**2)
    return max(0.0, low), min(1.0, high)


def bootstrap_intervals(
    rows: int, measure: Callable[[np.ndarray], Mapping[str, float]]
) -> dict[str, tuple[float, float]]:
    """The 95% percentile bootstrap interval of each score that `measure` gives.

    A resample draws `rows` rows with replacement, and `measure` is told how often each was drawn: [rows].
    """
    rng = np.random.default_rng(0)
    resamples = []
    for _ in range(RESAMPLES):
        draws = np.bincount(rng.integers(rows, size=rows), minlength=rows)
        resamples.append(measure(draws))
    intervals = {}
    for name in resamples[0]:
        low, high = np.percentile([scores[name] for scores in resamples], [2.5, 97.5])
        intervals[name] = (float(low), float(high))
    return intervals


def number_intervals(predicted: np.ndarray, true: np.ndarray) -> dict[str, Interval]:  # each [rows]
    """The bootstrap interval of each of a regressor's scores."""

    def measure(draws: np.ndarray) -> Scores:
        is_drawn = draws > 0
        scores = regression_scores(predicted[is_drawn], true[is_drawn], weights=draws[is_drawn])
        return {name: score for name, score in scores.items() if name != "rows"}

    return bootstrap_intervals(len(true), measure)


def sampled_number_intervals(
    predict: Callable[[np.ndarray], np.ndarray], true: np.ndarray, scores: Scores
) -> dict[str, Interval]:
    """Of very many rows only a sample is resampled. An interval narrows with the square root of the number of rows."""
    sample = np.sort(np.random.default_rng(0).permutation(len(true))[:MAX_RESAMPLED_ROWS])
    intervals = number_intervals(predict(sample), true[sample])
    if len(sample) == len(true):
        return intervals
    narrowing = math.sqrt(len(sample) / len(true))
    margins = {name: (high - low) / 2 * narrowing for name, (low, high) in intervals.items() if name in scores}
    return {name: (scores[name] - margin, scores[name] + margin) for name, margin in margins.items()}


def independent_cases(scores: Scores) -> float:
    """How many independent cases these scores rest on: the texts, or the sentences of a tagger's long ones."""
    return max(scores["rows"], scores.get("words", 0) / WORDS_PER_CASE)


def label_intervals(scores: Scores) -> dict[str, Interval]:
    """Wilson's interval for each overall score that lies from 0 to 1. It needs only their counts.

    A score that is no plain share of the texts is taken as a share of the cases that it rests on, and never of more
    than the independent ones. So its interval errs on the wide side.
    """
    most = independent_cases(scores)
    shares = ("accuracy", "majority_baseline", "pair_accuracy", "pair_macro_f1", "pair_macro_precision")
    cases = dict.fromkeys((*shares, "micro_f1", "entity_f1", "exact_match", "f1"), most)
    if per_label := scores.get("per_label"):
        supports = [each["support"] for each in per_label.values() if each["support"]]
        # A mean over the labels varies as a share of this many cases does, since rare labels count as much as any.
        macro_cases = len(supports) ** 2 / sum(1 / support for support in supports) if supports else 0
        cases |= dict.fromkeys(("macro_f1", "macro_precision", "macro_recall"), macro_cases)
        cases |= dict.fromkeys(("weighted_accuracy", "weighted_micro_f1"), macro_cases)  # Weights favour rare labels.
        cases["micro_f1"] = sum(supports)
    if "per_entity" in scores:
        support = sum(each["support"] for each in scores["per_entity"].values())
        entities = {name: scores[f"entity_{name}"] for name in ("precision", "recall")} | {"support": support}
        cases |= {f"entity_{name}": count for name, count in _cases_of(entities).items()}
        cases["string_entity_f1"] = cases["entity_f1"]
    given = [name for name in cases if scores.get(name) is not None]
    return {name: share_interval(scores[name], min(cases[name], most)) for name in given}


def from_counts(_task: Task, _logits: np.ndarray, _truth: Truth, scores: Scores) -> dict[str, Interval]:
    return label_intervals(scores)


def from_errors(task: Regression, logits: np.ndarray, truth: Truth, scores: Scores) -> dict[str, Interval]:
    return sampled_number_intervals(lambda rows: task.values(logits[rows]), np.ravel(truth.rows), scores)


def per_label_intervals(label: Scores, most: float) -> dict[str, Interval]:
    """For one label's precision, recall and F1. `most` is the number of independent cases."""
    return {name: share_interval(label[name], min(count, most)) for name, count in _cases_of(label).items()}


def share_interval(share: float, count: float) -> Interval:
    return wilson_interval(share * count, count)


def _cases_of(label: Scores) -> dict[str, float]:
    """With no hits, the scores do not tell how often the label was predicted, and the widest interval is given."""
    actual = label["support"]
    predicted = actual * label["recall"] / label["precision"] if label["precision"] else 0
    return {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}
