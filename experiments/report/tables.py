"""A table's outcomes beside the paper's figures, as rows of text."""

import statistics
from collections.abc import Sequence

from ..papers.scales import SCALES
from .markdown import Rows, percent, without_empty_columns
from .outcomes import Outcome

SCORES = ("accuracy", "macro_f1", "macro_precision")
LEGEND = (
    "Scores are in percent, on the test split unless they say dev, and are means over the seeds. Three together are "
    "accuracy / macro F1 / macro precision. Per pair, each (text, label) counts as a question of yes or no. An "
    "interval is Wilson's, at 95%, for the number of test texts. Majority is the score of always giving the training "
    "rows' commonest label. A run is at chance if its interval reaches the score of the test rows' commonest, which no "
    "constant answer beats. A difference from a paper is in accuracy. Where texts have several labels, the last three "
    "go by micro F1, for which the interval is only rough."
)
BRIEF_LEGEND = (
    "Test accuracy in percent, or micro F1 where a text has several labels. Ours is per text. Per pair, each (text, "
    "label) counts as a question of yes or no, which is how we infer that BERT4TC scores AA and AWA. Majority is the "
    "score of always giving the training rows' commonest label. `make results` prints more."
)


def titled(title: str, scale: str) -> str:
    if scale == "paper":
        return title
    return f"{title} ({scale}: {SCALES[scale].model_title} on a sample, unless a note names another model)"


def rows(outcomes: Sequence[Outcome]) -> Rows:
    """A header, and a row for each outcome."""
    return _with_header([_row(outcome) for outcome in outcomes])


def brief_rows(outcomes: Sequence[Outcome]) -> Rows:
    """The main score alone, so that a row fits a terminal."""
    return _with_header([_brief_row(outcome) for outcome in outcomes])


def _with_header(by_column: list[dict[str, str]]) -> Rows:
    header = list(by_column[0])
    body = [[row[column] for column in header] for row in by_column]
    return without_empty_columns([header, *body])


def _brief_row(outcome: Outcome) -> dict[str, str]:
    uncertainty = _uncertainty_columns(outcome)
    seeds = f"{len(outcome.records)} seeds" if len(outcome.records) > 1 else ""
    return {
        "Dataset": outcome.line.cell.dataset,
        "Run": outcome.line.title,
        "Paper": percent(outcome.line.paper.get(outcome.metric)),
        "Ours": percent(outcome.mean(outcome.metric)),
        "95% interval": uncertainty["95% interval"],
        "Per pair": percent(outcome.mean("pair_accuracy")),
        "Majority": uncertainty["Majority"],
        "Note": "; ".join(filter(None, (outcome.note, seeds))),
    }


def _row(outcome: Outcome) -> dict[str, str]:
    cell = outcome.line.cell
    if cell.is_post_training:
        columns = _post_training_columns(outcome)
    elif "multi_label" in cell.options and "aux" not in cell.options:
        columns = _docbert_columns(outcome)
    else:
        columns = _bert4tc_columns(outcome)
    return {"Dataset": cell.dataset, "Run": outcome.line.title, **columns, "Note": outcome.note}


def _post_training_columns(outcome: Outcome) -> dict[str, str]:
    def mean(name: str, layout: str) -> str:
        return format(outcome.mean(name), layout) if outcome.records else ""

    return {
        "Paper's samples": f"{outcome.line.paper['examples']:,}",
        "Documents": mean("documents", ",.0f"),
        "Examples": mean("examples", ",.0f"),
        "MLM loss before": mean("mlm_loss_before", ".3f"),
        "After": mean("mlm_loss_after", ".3f"),
    }


def _docbert_columns(outcome: Outcome) -> dict[str, str]:
    """DocBERT gives one score, on dev and on test."""
    names = (f"dev_{outcome.metric}", outcome.metric)
    return {
        "Paper dev / test": percent(*map(outcome.line.paper.get, names)),
        "Ours dev / test": percent(*map(outcome.mean, names)),
        **_uncertainty_columns(outcome),
        "Difference": _difference_from_paper(outcome, outcome.metric),
    }


def _bert4tc_columns(outcome: Outcome) -> dict[str, str]:
    paper = outcome.line.paper
    fitting = percent(paper["within_length"], outcome.mean("within_length")) if "within_length" in paper else ""
    return {
        "Percent that fit, paper / ours": fitting,
        "Paper Acc / F1 / P": percent(*map(paper.get, SCORES)),
        "Ours per text": percent(*map(outcome.mean, SCORES)),
        "Micro F1": percent(outcome.mean("micro_f1")) if outcome.metric == "micro_f1" else "",
        **_uncertainty_columns(outcome),
        "Ours per pair": percent(*(outcome.mean(f"pair_{name}") for name in SCORES)),
        "Diff. per text": _difference_from_paper(outcome, outcome.metric),
        "Diff. per pair": _difference_from_paper(outcome, "pair_accuracy"),
    }


def _uncertainty_columns(outcome: Outcome) -> dict[str, str]:
    interval = ""
    score = outcome.mean(outcome.metric)
    if score is not None and outcome.metric == "accuracy":
        low, high = outcome.interval(score)
        interval = f"{100 * low:.1f}–{100 * high:.1f}"
    majority = percent(outcome.mean("training_majority"))
    return {"95% interval": interval, "By seed": _by_seed(outcome), "Majority": majority}


def _difference_from_paper(outcome: Outcome, our_metric: str) -> str:
    """Only at the paper's scale: from a smaller model on a sample, a difference would mean nothing."""
    ours = outcome.mean(our_metric)
    paper = outcome.line.paper.get(outcome.metric)
    if ours is None or paper is None or outcome.records[0]["scale"] != "paper":
        return ""
    return f"{100 * (ours - paper):+.2f}"


def _by_seed(outcome: Outcome) -> str:
    scores = {record["seed"]: 100 * record[outcome.metric] for record in outcome.records}
    if len(scores) < 2:
        return ""
    listed = ", ".join(f"{seed}: {score:.2f}" for seed, score in scores.items())
    return f"{listed} (s.d. {statistics.stdev(scores.values()):.2f})"
