"""Whether one line of a table beats another, by a paired test on the same texts."""

from collections.abc import Sequence

import numpy as np

from ..runner.records import Record
from .intervals import newcombe, paired_interval, sign_flip
from .outcomes import Outcome, by_dataset
from .tables import without_empty_columns

LEGEND = (
    "A gain is in points of accuracy per text, over the seeds that both runs have; a text with several labels must "
    "have all of them right. The test is paired: a text is won if this run gets it right with more seeds than the "
    "other. With one seed it is McNemar's exact test. It covers the choice of test texts, and not of the seeds. A seed "
    "whose runs kept no predictions is left out; if none kept any, the interval is a wider, unpaired one, with no p. "
    "Tokens are those trained on, over the other run's."
)
HEADER = ["Dataset", "Run", "Against", "Gain", "95% interval", "Won / lost", "p", "By seed", "Tokens", "Note"]


def rows(outcomes: Sequence[Outcome], against: str | None = None) -> list[list[str]]:
    """Each run beside the one titled `against`, or else its dataset's first, if their model and epochs are alike."""
    table = [HEADER]
    for dataset, group in by_dataset(each for each in outcomes if each.metric != "mlm_loss_after").items():
        title = against or group[0].line.title
        for run in (each for each in group if each.line.title != title):
            for base in (each for each in group if each.line.title == title):
                if pairs := [(a, b) for a in run.records for b in base.records if _conditions(a) == _conditions(b)]:
                    table.append([dataset, run.line.title, title, *_compared(pairs), run.note])
    return without_empty_columns(table) if len(table) > 1 else []


def _conditions(record: Record) -> list:
    same = ("seed", "model", "train_rows", "rows")
    return [*map(record.get, same), record["settings"].get("epochs")]


def _compared(pairs: list[tuple[Record, Record]]) -> list[str]:
    has_several_seeds = len(pairs) > 1
    testable = _with_predictions(pairs)
    pairs = testable or pairs
    a, b = (float(np.mean([record["accuracy"] for record in side])) for side in zip(*pairs, strict=True))
    if testable:
        gains = np.sum([_right(run) - _right(base) for run, base in pairs], axis=0)  # [texts]
        low, high = paired_interval(gains / len(pairs))
        test = [f"{(gains > 0).sum():,} / {(gains < 0).sum():,}", f"{sign_flip(gains):.2g}"]
    else:
        (low, high), test = newcombe(a, b, pairs[0][0]["rows"]), ["unpaired", ""]
    by_seed = ", ".join(
        f"{run['seed']}: {100 * (run['accuracy'] - base['accuracy']):+.2f}" for run, base in pairs if has_several_seeds
    )
    ours, theirs = (record.get("training_tokens") for record in pairs[0])
    tokens = f"{ours / theirs:.1f}×" if ours and theirs else ""
    return [f"{100 * (a - b):+.2f}", f"{100 * low:+.1f} to {100 * high:+.1f}", *test, by_seed, tokens]


def _with_predictions(pairs: list[tuple[Record, Record]]) -> list[tuple[Record, Record]]:
    """The seeds with which both runs kept their predictions; none, unless all are for the same test texts."""
    kept = [pair for pair in pairs if all("test_digest" in record for record in pair)]
    return kept if len({record["test_digest"] for pair in kept for record in pair}) == 1 else []


def _right(record: Record) -> np.ndarray:  # [texts] of 0 and 1
    right = np.ones(record["rows"], dtype=int)
    right[record["wrong_rows"]] = 0
    return right
