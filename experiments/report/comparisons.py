"""Whether one line of a table beats another, by a paired test on the same texts."""

import itertools
import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from minibert.evaluation import wilson_interval

from ..runner.records import Record
from .markdown import Rows, without_empty_columns
from .outcomes import Outcome, by_dataset

LEGEND = (
    "A gain is in points of accuracy per text, over the seeds that both runs have; a text with several labels must "
    "have all of them right. The test is paired: a text is won if this run gets it right with more seeds than the "
    "other. With one seed it is McNemar's exact test. It covers the choice of test texts, and not of the seeds. A seed "
    "whose runs kept no predictions is left out; if none kept any, the interval is a wider, unpaired one, with no p. "
    "Tokens are those trained on, over the other run's."
)
HEADER = ["Dataset", "Run", "Against", "Gain", "95% interval", "Won / lost", "p", "By seed", "Tokens", "Note"]
Z = NormalDist().inv_cdf(0.975)  # Every interval is at 95%.
Pair = tuple[Record, Record]  # a run, and the one with the same seed that it is compared with


def of_table(name: str, outcomes: Sequence[Outcome], against: str | None = None) -> Rows:
    """None for DocBERT's tables, most of which go by micro F1, where the test is of accuracy."""
    return [] if name.startswith("docbert") else rows(outcomes, against)


def rows(outcomes: Sequence[Outcome], against: str | None = None) -> Rows:
    """Each run beside the one titled `against`, or else its dataset's first, if their model and epochs are alike."""
    table = [HEADER]
    fine_tuned = [outcome for outcome in outcomes if not outcome.line.cell.is_post_training]
    for dataset, group in by_dataset(fine_tuned).items():
        title = against or group[0].line.title
        bases = [outcome for outcome in group if outcome.line.title == title]
        runs = [outcome for outcome in group if outcome.line.title != title]
        for run, base in itertools.product(runs, bases):
            pairs = [pair for pair in itertools.product(run.records, base.records) if _are_alike(*pair)]
            if pairs:
                table.append([dataset, run.line.title, title, *_compared(pairs), run.note])
    return without_empty_columns(table) if len(table) > 1 else []


def _are_alike(run: Record, base: Record) -> bool:
    if run["settings"].get("epochs") != base["settings"].get("epochs"):
        return False
    return all(run.get(name) == base.get(name) for name in ("seed", "model", "train_rows", "rows"))


def _compared(all_pairs: list[Pair]) -> list[str]:
    """The columns from "Gain" to "Tokens"."""
    testable = _with_predictions(all_pairs)
    pairs = testable or all_pairs
    first_run, first_base = pairs[0]
    run_accuracy = float(np.mean([run["accuracy"] for run, _ in pairs]))
    base_accuracy = float(np.mean([base["accuracy"] for _, base in pairs]))
    if testable:
        gains = np.sum([_is_right(run) - _is_right(base) for run, base in pairs], axis=0)  # [texts]
        low, high = paired_interval(gains / len(pairs))
        won_and_lost = f"{(gains > 0).sum():,} / {(gains < 0).sum():,}"
        p_value = f"{sign_flip_test(gains):.2g}"
    else:
        low, high = newcombe_interval(run_accuracy, base_accuracy, first_run["rows"])
        won_and_lost = "unpaired"
        p_value = ""
    by_seed = ""
    if len(all_pairs) > 1:
        by_seed = ", ".join(f"{run['seed']}: {100 * (run['accuracy'] - base['accuracy']):+.2f}" for run, base in pairs)
    tokens = ""
    if first_run.get("training_tokens") and first_base.get("training_tokens"):
        tokens = f"{first_run['training_tokens'] / first_base['training_tokens']:.1f}×"
    gain = f"{100 * (run_accuracy - base_accuracy):+.2f}"
    return [gain, f"{100 * low:+.1f} to {100 * high:+.1f}", won_and_lost, p_value, by_seed, tokens]


def _with_predictions(pairs: list[Pair]) -> list[Pair]:
    """The seeds with which both runs kept their predictions; none, unless all are for the same test texts."""
    kept = [(run, base) for run, base in pairs if "test_digest" in run and "test_digest" in base]
    test_splits = {record["test_digest"] for pair in kept for record in pair}
    return kept if len(test_splits) == 1 else []


def _is_right(record: Record) -> np.ndarray:  # [texts] of 0 and 1
    right = np.ones(record["rows"], dtype=int)
    right[record["wrong_rows"]] = 0
    return right


def newcombe_interval(first: float, second: float, count: int) -> tuple[float, float]:
    """The interval of the first accuracy less the second, if they are independent and of `count` texts each."""
    first_low, first_high = wilson_interval(first * count, count)
    second_low, second_high = wilson_interval(second * count, count)
    below = math.hypot(first - first_low, second_high - second)
    above = math.hypot(first_high - first, second - second_low)
    return first - second - below, first - second + above


def paired_interval(gains: np.ndarray) -> tuple[float, float]:  # gains: [texts] from -1 to 1
    """The interval of the mean gain, after Agresti and Min (2005).

    Half a text is added to each of the four cases (won, lost, both right, both wrong), so that it always has a width.
    """
    count = len(gains) + 2
    mean = gains.sum() / count
    variance = ((gains**2).sum() + 1) / count - mean**2
    spread = Z * math.sqrt(variance / count)
    return max(-1.0, mean - spread), min(1.0, mean + spread)


def sign_flip_test(gains: np.ndarray) -> float:  # gains: [texts] whole numbers
    """The exact chance of so large a sum, either way, if each gain were as likely a loss. With ±1, McNemar's test."""
    sizes = np.abs(gains[gains != 0])
    chances = np.ones(1)  # chances[n]: that the sizes which come out as gains add up to n
    for size in sizes.tolist():
        if_loss = np.pad(chances, (0, size))
        if_gain = np.pad(chances, (size, 0))
        chances = (if_loss + if_gain) / 2
    sums = 2 * np.arange(len(chances)) - sizes.sum()  # the gains less the losses
    is_as_large = np.abs(sums) >= abs(gains.sum())
    return min(1.0, float(chances[is_as_large].sum()))
