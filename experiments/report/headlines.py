"""The README's headline figures, in sentences for someone who has not read the papers."""

import math

from ..benchmark.report import ratio
from ..runner.records import Record
from .outcomes import Outcome


def table8(outcomes: list[Outcome]) -> str:
    """`outcomes` are the cells that were run. Those on a subset cannot be held against the paper's figures."""
    complete = [outcome for outcome in outcomes if not outcome.records[0]["subset"]]
    plain = [outcome for outcome in complete if outcome.line.title == "S"]
    brief = [outcome for outcome in plain if outcome.records[0]["settings"]["epochs"] == 1]
    gap = max(abs(_score(outcome) - _in_paper(outcome)) for outcome in plain)
    within = math.ceil(10 * gap) / 10
    cells = {(outcome.line.cell.dataset, outcome.line.title): outcome for outcome in outcomes}
    alone, paired = cells["sst5", "S"], cells["sst5", "AA"]
    news_gain = _score(cells["agnews", "AWA"]) - _score(cells["agnews", "S"])
    return (
        "- **Does a second sentence help BERT classify?** BERT4TC's Table 8 compares a text alone with three ways of "
        f"adding a question or a candidate label, on seven datasets. We ran BERT-base on {len(plain)} complete "
        f"datasets ({len(brief)} for only one epoch). On those, with the text alone, we are within {within} points of "
        "the paper's accuracy, and no added sentence that we ran helps measurably. On a subset of news articles, one "
        f"of the three gains {news_gain:.1f} points in a single run. On five-way sentiment a candidate label takes "
        f"the paper from {_in_paper(alone):.1f} to {_in_paper(paired):.1f}, and us from {_score(alone):.1f} to "
        f"{_score(paired):.1f}. We reach {_score(paired, 'pair_accuracy'):.1f} only by [counting each text and label "
        "as a yes-or-no question](docs/results.md#per-text-or-per-pair)."
    )


def docbert(reuters: Outcome) -> str:
    return (
        "- **Several labels to a document.** On Reuters, BERT-base with [our head](docs/results.md#fewer-epochs) has a "
        f"test F1 of {_score(reuters, 'micro_f1'):.1f} after {reuters.note}, beside DocBERT's "
        f"{_in_paper(reuters):.1f}. Most other cells of the papers have not been run at full size."
    )


def speed(record: Record) -> str:
    def lead(task: str, peer: str) -> str:
        timings = record["tasks"][task]["contenders"]
        return f"{ratio(timings['minibert']['seconds'], timings[peer]['seconds']).value:.1f}"

    return (
        f"- **[Speed](docs/performance.md)**, on two AVX2 cores. Fine-tuning is "
        f"{lead('train-short', 'transformers tuned')} times as fast as a tuned `transformers` on short texts, and "
        f"{lead('train-long', 'transformers tuned')} times on long ones. Prediction runs at "
        f"{lead('predict-short', 'ONNX Runtime')} times ONNX Runtime's speed in batches, and "
        f"{lead('one-text', 'ONNX Runtime')} times on a single text."
    )


def _in_paper(outcome: Outcome) -> float:
    return 100 * outcome.line.paper[outcome.metric]


def _score(outcome: Outcome, name: str = "accuracy") -> float:
    """In percent."""
    mean = outcome.mean(name)
    assert mean is not None
    return 100 * mean
