"""A classifier's or a tagger's report: its scores, how well they are calibrated, and what a threshold would do."""

import itertools

import numpy as np

from ...data.labels import Encoded
from ...tasks.entities import Found
from ...tasks.intervals import bootstrap_intervals, wilson_interval
from ...tasks.metrics import Counts
from ...tasks.task import Scores
from .cases import Cases
from .mistakes import confusion_matrix, confusions_per_label, most_confident_mistakes
from .page import Html, Section, section, table, tag

CALIBRATION_BINS = 10
MIN_SCORES = (0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def label_sections(cases: Cases, scores: Scores) -> list[Section]:
    sections = [
        _overall(cases, scores),
        _each_label(scores),
        confusions_per_label(cases) if cases.multi_label else confusion_matrix(cases),
        _calibration(cases),
        _abstaining(cases),
    ]
    if cases.multi_label:
        sections.append(_thresholds(cases))
    return [*sections, most_confident_mistakes(cases)]


def _overall(cases: Cases, scores: Scores) -> Section:
    hint = "An interval covers the luck of which rows were drawn, and not that of the training run."
    metrics = ["accuracy", "macro_f1", "macro_precision", "macro_recall"]
    if cases.entities:
        metrics.insert(0, "entity_f1")
    if cases.multi_label:
        metrics.insert(0, "micro_f1")
        hint += " Accuracy counts the texts with every label right."

    intervals = _intervals(cases)
    rows = []
    for metric in metrics:
        title = metric.replace("_", " ").replace("f1", "F1")
        rows.append([title, f"{scores[metric]:.1%}", _in_points(*intervals[metric])])
    if "majority_baseline" in scores:
        rows.append(["always the commonest label", f"{scores['majority_baseline']:.1%}", ""])
    return section("Scores", hint, table(["score", "value", "95% interval"], rows))


def _intervals(cases: Cases) -> dict[str, tuple[float, float]]:
    """Each metric's interval. Whole texts are resampled, since a text's words are not independent."""
    hits = [tuple(set(true) & set(predicted)) for true, predicted in zip(cases.true, cases.predicted, strict=True)]
    occurrences = [_occurrences(cases, labels) for labels in (hits, cases.true, cases.predicted)]
    entity_counts = _entity_counts(cases.entities) if cases.entities else None

    def measure(draws: np.ndarray) -> dict[str, float]:  # draws: [texts]
        counts = Counts(*(np.bincount(labels, draws[rows], len(cases.names)) for rows, labels in occurrences))
        is_averaged = counts.is_present | cases.multi_label  # [labels]
        scores = {f"macro_{name}": each[is_averaged].mean() for name, each in counts.scores().items()}
        scores["accuracy"] = np.average(cases.is_right, weights=draws[cases.rows])
        scores["micro_f1"] = counts.pooled().scores()["f1"]
        if entity_counts is not None:
            scores["entity_f1"] = Counts(*(draws @ entity_counts)).scores()["f1"]
        return scores

    intervals = bootstrap_intervals(len(cases.texts), measure)
    if cases.unit == "text":
        intervals["accuracy"] = wilson_interval(cases.is_right.sum(), len(cases.is_right))
    return intervals


def _occurrences(cases: Cases, labels: Encoded) -> tuple[np.ndarray, np.ndarray]:
    """For each label of each case: its text's row, and the label. In this form a resample is counted quickly."""
    rows = cases.rows.repeat([len(each) for each in labels])
    return rows, np.fromiter(itertools.chain.from_iterable(labels), np.int64)


def _entity_counts(texts: list[Found]) -> np.ndarray:
    """[texts, 3]: how many of each text's entities are found, how many it has, and how many are predicted."""
    return np.array([(len(true & predicted), len(true), len(predicted)) for true, predicted in texts])


def _each_label(scores: Scores) -> Section:
    titles = {"per_entity": "entity", "per_label": "label"}
    tables = [_weakest_first(title, scores[key]) for key, title in titles.items() if scores.get(key)]
    return section("Each label", "The weakest come first. A label with few cases has a wide interval.", *tables)


def _weakest_first(title: str, per_label: dict[str, Scores]) -> Html:
    """A label with no cases comes last, since its F1 says nothing."""
    rows = []
    for name, scores in sorted(per_label.items(), key=lambda item: (item[1]["support"] == 0, item[1]["f1"])):
        support = scores["support"]
        hits = round(scores["recall"] * support)
        shares = [f"{scores[metric]:.1%}" for metric in ("f1", "precision", "recall")]
        rows.append([name, f"{support:,}", *shares, _in_points(*wilson_interval(hits, support))])
    return table([title, "cases", "F1", "precision", "recall", "its 95% interval"], rows)


def _calibration(cases: Cases) -> Section:
    """A reliability diagram, and the expected calibration error."""
    if cases.multi_label:  # Each label of each text is a prediction of its own.
        scores, is_right = cases.scores.ravel(), cases.is_true.ravel()
    else:
        scores, is_right = cases.certainty, cases.is_right
    bins = np.minimum(scores * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)  # A score of 1 is in the last.
    rows = []
    error = 0.0
    for number in np.unique(bins):
        is_inside = bins == number
        count = is_inside.sum()
        mean_score = scores[is_inside].mean()
        accuracy = is_right[is_inside].mean()
        error += abs(mean_score - accuracy) * count / len(scores)
        bounds = f"{number / CALIBRATION_BINS:.1f} to {(number + 1) / CALIBRATION_BINS:.1f}"
        bar = tag("div", class_="bar", style=f"--said: {mean_score:.1%}; --right: {accuracy:.1%}")
        rows.append([bounds, f"{count:,}", f"{mean_score:.1%}", f"{accuracy:.1%}", bar])
    hint = (
        "Where the scores are calibrated, a bar, the share that is right, ends at its mark, the mean score. "
        f"On average they are {100 * error:.1f} points apart: the expected calibration error."
    )
    return section("Calibration", hint, table(["score", "cases", "mean score", "right", ""], rows))


def _abstaining(cases: Cases) -> Section:
    total = len(cases.is_right)
    rows = []
    for min_score in MIN_SCORES:
        is_answered = cases.certainty >= min_score
        answered = is_answered.sum()
        right = cases.is_right[is_answered].sum()
        accuracy = [f"{right / answered:.1%}", _in_points(*wilson_interval(right, answered))] if answered else ["", ""]
        counts = [f"{answered - right:,}", f"{total - answered:,}"]
        rows.append([f"{min_score:g}", f"{answered / total:.1%}", *accuracy, *counts])
    header = ["least score", "answered", "right", "95% interval", "mistakes", "left to read"]
    hint = f"What comes of leaving a person the {cases.unit}s of which the model is less sure"
    hint += ", as predict --min-score does." if cases.unit == "text" else "."
    return section("Leaving some unanswered", hint, table(header, rows))


def _thresholds(cases: Cases) -> Section:
    is_true = cases.is_true
    actual = np.sum([len(labels) for labels in cases.true])  # It counts the labels that the model lacks too.
    rows = []
    for threshold in np.array(THRESHOLDS):
        is_predicted = cases.scores >= threshold
        hits = (is_predicted & is_true).sum()
        predicted = is_predicted.sum()
        scores = Counts(hits, actual, predicted).scores()
        shares = [f"{scores[metric]:.1%}" for metric in ("f1", "precision", "recall")]
        rows.append([f"{threshold:g}", *shares, f"{actual - hits:,}", f"{predicted - hits:,}"])
    header = ["threshold", "micro F1", "precision", "recall", "missed", "wrongly given"]
    return section("Thresholds", "With one threshold for all labels, as --threshold sets it.", table(header, rows))


def _in_points(low: float, high: float) -> str:
    return f"{100 * low:.1f} to {100 * high:.1f}"
