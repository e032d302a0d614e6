"""How far a score might move on another sample of as many rows."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from .regression import Regression, ranks, regression_scores
from .task import Scores, Task
from .tokenized import Truth

Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations of its mean
RESAMPLES = 500
MAX_RESAMPLED_ROWS = 2000
MIN_CASES = 8  # With fewer, even a perfect score has an interval that spans over a third of the scale.
WORDS_PER_CASE = 20  # A sentence's words are right or wrong together, but a long document is more than one case.
WORDS_PER_ENTITY = 3  # They are mostly right or wrong together, and so make one case.
LABEL_METRICS = ("precision", "recall", "f1")
NUMBER_RANGES = {
    "pearson": (-1, 1),
    "spearman": (-1, 1),
    "rmse": (0, math.inf),
    "mae": (0, math.inf),
    "r2": (-math.inf, 1),
}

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
    """The studentized bootstrap interval of each of a regressor's scores.

    A sample that lacks the rare large errors has a good score, and a small spread too, so a percentile interval would
    miss. Here each resample's distance from the score is counted in its own standard errors, which allows for that.
    """
    weights = np.ones(len(true))
    scores = regression_scores(predicted, true, weights)
    errors = _standard_errors(predicted, true, weights, scores)

    def measure(draws: np.ndarray) -> dict[str, float]:
        is_drawn = draws > 0
        resample = (predicted[is_drawn], true[is_drawn], draws[is_drawn])
        own_scores = regression_scores(*resample)
        own_errors = _standard_errors(*resample, own_scores)
        plausible = {}
        for name, (lowest, highest) in NUMBER_RANGES.items():
            stretch = errors[name] / own_errors[name] if own_errors[name] else 1
            mirrored = scores[name] - (own_scores[name] - scores[name]) * stretch
            plausible[name] = min(max(mirrored, lowest), highest)
        return plausible

    return bootstrap_intervals(len(true), measure)


def _standard_errors(predicted: np.ndarray, true: np.ndarray, weights: np.ndarray, scores: Scores) -> dict[str, float]:
    """By the delta method: from how far each row moves each score."""
    shares = weights / weights.sum()  # [rows]

    def deviation(values: np.ndarray) -> float:
        return math.sqrt(shares @ (values - shares @ values) ** 2)

    def standardized(values: np.ndarray) -> np.ndarray:
        return (values - shares @ values) / (deviation(values) or 1)

    def on_correlation(x: np.ndarray, y: np.ndarray, correlation: float) -> np.ndarray:
        x, y = standardized(x), standardized(y)
        return x * y - correlation * (x**2 + y**2) / 2

    misses = abs(predicted - true)  # [rows]
    influences = {  # each [rows]
        "pearson": on_correlation(predicted, true, scores["pearson"]),
        "spearman": on_correlation(ranks(predicted, weights), ranks(true, weights), scores["spearman"]),
        "rmse": misses**2 / (2 * scores["rmse"] or 1),
        "mae": misses,
        "r2": (1 - scores["r2"]) * standardized(true) ** 2 - (misses / (deviation(true) or 1)) ** 2,
    }
    return {name: deviation(each) / math.sqrt(weights.sum()) for name, each in influences.items()}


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
    others = {}  # that are not simply shares
    if "per_label" in scores:
        others = {f"macro_{metric}": _macro_interval(scores, metric) for metric in LABEL_METRICS}
        if "majority_baseline" in scores:
            others["majority_baseline"] = _majority_interval(scores)
        _, macro_cases = _mean_over_labels(scores, "recall")
        cases |= dict.fromkeys(("weighted_accuracy", "weighted_micro_f1"), macro_cases)  # Weights favour rare labels.
        cases["micro_f1"] = sum(each["support"] for each in scores["per_label"].values())
    if "per_entity" in scores:
        support = sum(each["support"] for each in scores["per_entity"].values())
        entities = {name: scores[f"entity_{name}"] for name in ("precision", "recall")} | {"support": support}
        cases |= {f"entity_{name}": count for name, count in _cases_of(entities).items()}
        cases["string_entity_f1"] = cases["entity_f1"]
    given = [name for name in cases if scores.get(name) is not None]
    return {name: share_interval(scores[name], min(cases[name], most)) for name in given} | others


def _majority_interval(scores: Scores) -> Interval:
    """Of several labels that are about as common, the first is so by luck. The lower end is that of their mean."""
    cases = independent_cases(scores)
    low, high = share_interval(scores["majority_baseline"], cases)
    supports = np.array([each["support"] for each in scores["per_label"].values()])  # [labels]
    shares = (supports / supports.sum()).tolist()
    rivals = [share for share in shares if share_interval(share, cases)[1] >= low] or shares
    rivals_low, _ = share_interval(float(np.mean(rivals)), cases)
    return min(low, rivals_low), high


def _macro_interval(scores: Scores, metric: str) -> Interval:
    """Resampling would not do: it loses rare labels, and a label with one case scores the same in every resample.

    A label that these rows cannot measure may count as 0 in the score, though more rows would give it a share.
    So the upper end is that of the mean without such labels.
    """
    measured_mean, cases = _mean_over_labels(scores, metric)
    low, _ = share_interval(scores[f"macro_{metric}"], cases)
    _, high = share_interval(measured_mean, cases)
    return low, high


def _mean_over_labels(scores: Scores, metric: str) -> tuple[float, float]:
    """The mean of the labels that these rows can measure, and the number of cases of a share that varies as much."""
    unmeasured = set(scores["never_predicted"]) if metric == "precision" else set()
    labels = [each for name, each in scores["per_label"].items() if each["support"] and name not in unmeasured]
    if not labels:
        return 0.0, 0.0
    shares = np.array([each[metric] for each in labels])  # [labels]
    cases = np.array([_cases_of(each)[metric] for each in labels]).clip(min=1)  # [labels]
    # Half a case is added to either side, since a label that is right in both of its two cases is not always right.
    smoothed = (shares * cases + 0.5) / (cases + 1)  # [labels]
    # A variance that is measured on few cases comes out too small, though one case's is never above a quarter.
    of_one_case = (smoothed * (1 - smoothed) * (cases + 1) / cases).clip(max=0.25)  # [labels]
    variances = of_one_case / cases  # [labels]
    variance_of_mean = variances.sum() / len(labels) ** 2
    equal_cases = smoothed.mean() * (1 - smoothed.mean()) / variance_of_mean
    if metric == "f1":  # From few cases F1 comes out too low, on average by half its variance.
        shares = (shares + variances / 2).clip(max=1)
    return float(shares.mean()), min(float(equal_cases) / _run_length(scores), independent_cases(scores))


def from_counts(_task: Task, _logits: np.ndarray, _truth: Truth, scores: Scores) -> dict[str, Interval]:
    return label_intervals(scores)


def from_errors(task: Regression, logits: np.ndarray, truth: Truth, scores: Scores) -> dict[str, Interval]:
    return sampled_number_intervals(lambda rows: task.values(logits[rows]), np.ravel(truth.rows), scores)


def per_label_intervals(scores: Scores, table: str) -> dict[str, dict[str, Interval]]:
    """For the precision, recall and F1 of each label in a `table` of the scores: "per_label" or "per_entity"."""
    most = independent_cases(scores)
    run_length = _run_length(scores) if table == "per_label" else 1
    intervals = {}
    for name, label in scores[table].items():
        cases = {metric: min(count / run_length, most) for metric, count in _cases_of(label).items()}
        intervals[name] = {metric: share_interval(label[metric], cases[metric]) for metric in LABEL_METRICS}
    return intervals


def _run_length(scores: Scores) -> int:
    """How many occurrences of a label make one case."""
    return WORDS_PER_ENTITY if "per_entity" in scores else 1


def share_interval(share: float, count: float) -> Interval:
    return wilson_interval(share * count, count)


def _cases_of(label: Scores) -> dict[str, float]:
    """With no hits, the scores do not tell how often the label was predicted, and the widest interval is given."""
    actual = label["support"]
    predicted = actual * label["recall"] / label["precision"] if label["precision"] else 0
    return {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}
