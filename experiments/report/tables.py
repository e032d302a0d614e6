"""Records beside the paper's figures: as rows of text, and as Markdown and CSV files."""

import csv
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from ..papers.scales import SCALES
from .intervals import wilson
from .markdown import escaped, table
from .outcomes import Outcome

SCORES = ("accuracy", "macro_f1", "macro_precision")
LEGEND = (
    "Scores are in percent, on the test split unless they say dev, and are means over the seeds. Three together are "
    "accuracy / macro F1 / macro precision. Per pair, each (text, label) counts as a question of yes or no. An "
    "interval is Wilson's, at 95%, for the number of test texts. A run is at chance if its interval reaches the "
    "majority, which is the score of always giving the commonest label. A difference from a paper is in accuracy. "
    "Where texts have several labels, the last two go by micro F1, for which the interval is only rough."
)


def titled(title: str, scale: str) -> str:
    return (
        f"{title} ({scale}: {SCALES[scale].about} on a sample, unless a note names another model)"
        if scale in SCALES
        else title
    )


def percent(*shares: float | None) -> str:
    return " / ".join(f"{100 * share:.2f}" for share in shares if share is not None)


def difference(ours: float | None, paper: float | None) -> str:
    return "" if ours is None or paper is None else f"{100 * (ours - paper):+.2f}"


def rows(outcomes: Sequence[Outcome]) -> list[list[str]]:
    """A header and a row per outcome."""
    cells = [
        {"Dataset": each.line.cell.dataset, "Run": each.line.title, **_cells(each), "Note": each.note}
        for each in outcomes
    ]
    return without_empty_columns([list(cells[0]), *([row[name] for name in cells[0]] for row in cells)])


def without_empty_columns(rows: list[list[str]]) -> list[list[str]]:
    """The first row is the header, which alone does not keep a column."""
    kept = [number for number in range(len(rows[0])) if any(row[number] for row in rows[1:])]
    return [[row[number] for number in kept] for row in rows]


def _cells(outcome: Outcome) -> dict[str, str]:
    mean, paper, cell = outcome.mean, outcome.line.paper, outcome.line.cell
    if cell.is_post_training:
        shown = {"Documents": ("documents", ",.0f"), "Examples": ("examples", ",.0f")}
        shown |= {"MLM loss before": ("mlm_loss_before", ".3f"), "After": ("mlm_loss_after", ".3f")}
        ours = {title: format(mean(name), form) if outcome.records else "" for title, (name, form) in shown.items()}
        return {"Paper's samples": f"{paper['examples']:,}", **ours}
    metric, is_multi_label = outcome.metric, outcome.metric == "micro_f1"
    score, interval = mean(metric), ""
    if score is not None and not is_multi_label:
        interval = "–".join(f"{100 * end:.1f}" for end in wilson(score, outcome.records[0]["rows"]))
    certainty = {"95% interval": interval, "By seed": _by_seed(outcome), "Majority": percent(mean("majority_baseline"))}
    # From a smaller model on a sample, a difference would mean nothing.
    is_comparable = bool(outcome.records) and outcome.records[0]["scale"] == "paper"
    target = paper.get(metric) if is_comparable else None
    if "multi_label" in cell.options and "aux" not in cell.options:  # DocBERT gives one score, on dev and on test
        return {
            "Paper dev / test": percent(paper.get(f"dev_{metric}"), paper.get(metric)),
            "Ours dev / test": percent(mean(f"dev_{metric}"), score),
            **certainty,
            "Difference": difference(score, target),
        }
    fitting = percent(paper["within_length"], mean("within_length")) if "within_length" in paper else ""
    return {
        "Percent that fit, paper / ours": fitting,
        "Paper Acc / F1 / P": percent(*map(paper.get, SCORES)),
        "Ours per text": percent(*map(mean, SCORES)),
        "Micro F1": percent(score) if is_multi_label else "",
        **certainty,
        "Ours per pair": percent(*(mean(f"pair_{name}") for name in SCORES)),
        "Diff. per text": difference(score, target),
        "Diff. per pair": difference(mean("pair_accuracy"), target),
    }


def _by_seed(outcome: Outcome) -> str:
    scores = {record["seed"]: 100 * record[outcome.metric] for record in outcome.records}
    if len(scores) < 2:
        return ""
    deviation = statistics.stdev(scores.values())
    return f"{', '.join(f'{seed}: {score:.2f}' for seed, score in scores.items())} (s.d. {deviation:.2f})"


def write(stem: Path, title: str, rows: list[list[str]], *after: str) -> str:
    """Writes the Markdown and CSV files, and returns the Markdown."""
    text = "\n\n".join([f"# {escaped(title)}", table(rows), *after]) + "\n"
    stem.with_suffix(".md").write_text(text, encoding="utf-8")
    write_csv(stem.with_suffix(".csv"), rows)
    return text


def write_csv(path: Path, rows: list[list[str]]) -> None:
    def as_text(cell: str) -> str:
        """The name of a user's file or model must not become a formula."""
        is_formula = cell[:1] in tuple("=+-@\t\r") and not re.fullmatch(r"([+-]\d+\.\d+( to |, )?)+", cell)
        return f"'{cell}" if is_formula else cell

    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(as_text, row) for row in rows)
