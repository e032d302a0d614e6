"""A classifier's or a tagger's report: its scores, how well they are calibrated, and what a threshold would do."""

import numpy as np

from ...tasks.intervals import independent_cases, label_intervals, per_label_intervals, share_interval
from ...tasks.metrics import Counts
from ...tasks.task import Scores
from .cases import Cases
from .confusions import confusion_matrix, confusions_per_label
from .page import INTERVAL_HINT, Html, Section, label_cell, section, table, tag
from .quotations import mistakes_section

CALIBRATION_BINS = 10
MIN_SCORES = (0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def label_sections(cases: Cases, scores: Scores) -> list[Section]:
    sections = [
        _overall(cases, scores),
        _each_label(cases, scores),
        confusions_per_label(cases) if cases.multi_label else confusion_matrix(cases),
        _calibration(cases),
        _abstaining(cases, scores),
    ]
    if cases.multi_label:
        sections.append(_thresholds(cases))
    return [*sections, _most_confident_mistakes(cases)]


def _overall(cases: Cases, scores: Scores) -> Section:
    hint = INTERVAL_HINT
    metrics = ["accuracy", "macro_f1", "macro_precision", "macro_recall"]
    if "per_entity" in scores:
        metrics.insert(0, "entity_f1")
    if cases.thresholds:
        metrics.insert(0, "micro_f1")
        hint = f"{_describe_thresholds(cases.thresholds)} Accuracy counts the texts with every label right. {hint}"

    intervals = label_intervals(scores)
    rows = []
    for metric in metrics:
        title = metric.replace("_", " ").replace("f1", "F1")
        rows.append([title, f"{scores[metric]:.1%}", _in_points(*intervals[metric])])
    if "majority_baseline" in scores:
        rows.append(["always the commonest label", f"{scores['majority_baseline']:.1%}", ""])
    return section("Scores", hint, table(["score", "value", "95% interval"], rows))


def _describe_thresholds(thresholds: list[float]) -> str:
    if len(set(thresholds)) == 1:
        return f"A label is given where its score reaches the threshold {thresholds[0]:.4g}."
    span = f"{min(thresholds):.4g} to {max(thresholds):.4g}"
    return f"A label is given where its score reaches its own threshold, from {span}: see Each label."


def _each_label(cases: Cases, scores: Scores) -> Section:
    settings: dict[str, list[str]] = {}  # that gave these scores, for each of the model's labels
    if cases.thresholds:
        settings["threshold"] = [f"{threshold:.4g}" for threshold in cases.thresholds]
    if cases.label_words:
        settings["read as"] = [label_cell(words) for words in cases.label_words]
    tables = [_weakest_first("label", scores, "per_label", settings)]
    if scores.get("per_entity"):
        tables.insert(0, _weakest_first("entity", scores, "per_entity", {}))
    return section("Each label", "The weakest come first. A label with few cases has a wide interval.", *tables)


def _weakest_first(title: str, scores: Scores, key: str, settings: dict[str, list[str]]) -> Html:
    """A label with no cases comes last, since its F1 says nothing."""
    intervals = per_label_intervals(scores, key)
    rows = {}
    for label, (name, each) in enumerate(scores[key].items()):
        shares = [f"{each[metric]:.1%}" for metric in ("f1", "precision", "recall")]
        own_settings = [values[label] if label < len(values) else "" for values in settings.values()]
        interval = _in_points(*intervals[name]["recall"])
        rows[name] = [label_cell(name), f"{each['support']:,}", *shares, interval, *own_settings]
    order = sorted(rows, key=lambda name: (scores[key][name]["support"] == 0, scores[key][name]["f1"]))
    header = [title, "cases", "F1", "precision", "recall", "its 95% interval", *settings]
    return table(header, [rows[name] for name in order])


def _calibration(cases: Cases) -> Section:
    """A reliability diagram, and the expected calibration error."""
    if cases.multi_label:  # Each label of each text is a prediction of its own.
        scores, is_right = map(np.ravel, cases.each_yes_or_no())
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
    return section("Calibration", hint, table(["score", "cases", "mean score", "right", ""], rows, "calibration"))


def _abstaining(cases: Cases, scores: Scores) -> Section:
    total = len(cases.is_right)
    independent_share = independent_cases(scores) / total  # A tagger's words are not all independent.
    rows = []
    for min_score in MIN_SCORES:
        is_answered = cases.certainty >= min_score
        answered = is_answered.sum()
        right = cases.is_right[is_answered].sum()
        accuracy = ["", ""]
        if answered:
            interval = share_interval(right / answered, answered * independent_share)
            accuracy = [f"{right / answered:.1%}", _in_points(*interval)]
        counts = [f"{answered - right:,}", f"{total - answered:,}"]
        rows.append([f"{min_score:g}", f"{answered / total:.1%}", *accuracy, *counts])
    header = ["least score", "answered", "right", "95% interval", "mistakes", "left to read"]
    hint = f"What comes of leaving a person the {cases.unit}s of which the model is less sure"
    hint += ", as predict --min-score does." if cases.unit == "text" else "."
    return section("Leaving some unanswered", hint, table(header, rows))


def _thresholds(cases: Cases) -> Section:
    all_scores, is_true = cases.each_yes_or_no()
    actual = np.sum([len(labels) for labels in cases.true])  # It counts the labels that the model lacks too.
    choices = {"as used here": cases.thresholds} | {f"{threshold:g}": [threshold] for threshold in THRESHOLDS}
    rows = []
    for title, thresholds in choices.items():
        is_predicted = all_scores >= np.array(thresholds)
        hits = (is_predicted & is_true).sum()
        predicted = is_predicted.sum()
        scores = Counts(hits, actual, predicted).scores()
        shares = [f"{scores[metric]:.1%}" for metric in ("f1", "precision", "recall")]
        rows.append([title, *shares, f"{actual - hits:,}", f"{predicted - hits:,}"])
    header = ["threshold", "micro F1", "precision", "recall", "missed", "wrongly given"]
    hint = "What comes of one threshold for all labels, as --threshold sets it."
    return section("Thresholds", hint, table(header, rows))


def _most_confident_mistakes(cases: Cases) -> Section:
    mistakes = sorted(np.flatnonzero(~cases.is_right).tolist(), key=lambda case: -_confidence_in_mistake(cases, case))
    hint = "Where the model is this sure, it is often the label that is wrong. Each label is followed by its score."
    return mistakes_section("The most confident mistakes", hint, cases.texts, mistakes, cases.quotation, cases.record)


def _confidence_in_mistake(cases: Cases, case: int) -> float:
    """How sure the model was of its worst yes or no."""
    outcomes, scores = cases.outcomes(case), cases.scores[case]
    confidences = [scores[label] for label in outcomes["wrongly given"]]
    if cases.multi_label:  # The model has no score for a label that it lacks.
        confidences += [1 - scores[label] for label in outcomes["missed"] if label in scores]
    return max(confidences, default=0.0)


def _in_points(low: float, high: float) -> str:
    return f"{100 * low:.1f} to {100 * high:.1f}"
