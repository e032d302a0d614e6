"""Records beside the paper's figures: as rows of text, and as Markdown and CSV files."""

import csv
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..papers.cells import Line
from ..runner.records import Record
from .markdown import table

SCORES = ("accuracy", "macro_f1", "macro_precision")
LEGEND = (
    "Scores are in percent, on the test split unless they say dev. An interval is Wilson's, at 95%, for the number of "
    "test texts. A difference is our accuracy less the paper's, or our micro F1 where texts have several labels."
)


@dataclass(frozen=True)
class Outcome:
    line: Line
    records: list[Record]  # one per seed that was run
    why_not: str = ""

    def mean(self, name: str) -> float | None:
        return (
            statistics.fmean(each[name] for each in self.records) if self.records and name in self.records[0] else None
        )

    @property
    def note(self) -> str:
        if not self.records:
            return f"not run{': ' if self.why_not else ''}{self.why_not}"
        first = self.records[0]
        notes = [first["model"]] if first["model"] != self.line.cell.model else []
        if (vectors := first["settings"].get("vectors", "")) != self.line.cell.vectors:
            notes.append(f"vectors from {vectors}")
        notes += [f"{first['train_rows']:,} training rows"] if first["scale"] == "quick" or first["subset"] else []
        notes += ["subset"] if first["subset"] else []
        if (epochs := first["settings"].get("epochs")) != self.line.cell.options.get("epochs"):
            notes.append(f"{epochs} epoch{'s' * (epochs > 1)}")
        notes += [f"{first['excluded']:,} test texts left out of the corpus"] if first.get("excluded") else []
        return "; ".join(notes + ([f"mean of {len(self.records)} seeds"] if len(self.records) > 1 else []))


def wilson(share: float, count: float) -> tuple[float, float]:
    z = 1.959964
    centre, spread = share + z**2 / (2 * count), z * math.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    return (centre - spread) / (1 + z**2 / count), (centre + spread) / (1 + z**2 / count)


def newcombe(a: float, b: float, count: float) -> tuple[float, float]:
    """The 95% interval of a - b, for independent shares of `count` texts each."""
    (a_low, a_high), (b_low, b_high) = wilson(a, count), wilson(b, count)
    return a - b - math.hypot(a - a_low, b_high - b), a - b + math.hypot(a_high - a, b - b_low)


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
    accuracy, interval = mean("accuracy"), ""
    if accuracy is not None and not cell.options.get("multi_label"):
        interval = "–".join(f"{100 * end:.1f}" for end in wilson(accuracy, outcome.records[0]["rows"]))
    if "multi_label" in cell.options:  # DocBERT gives one score, on dev and on test
        metric = "micro_f1" if cell.options["multi_label"] else "accuracy"
        return {
            "Paper dev / test": percent(paper.get(f"dev_{metric}"), paper.get(metric)),
            "Ours dev / test": percent(mean(f"dev_{metric}"), mean(metric)),
            "95% interval": interval,
            "Difference": difference(mean(metric), paper.get(metric)),
        }
    return {
        "Paper Acc / F1 / P": percent(*map(paper.get, SCORES)),
        "Ours per text": percent(*map(mean, SCORES)),
        "95% interval": interval,
        "Ours per pair": percent(*(mean(f"pair_{name}") for name in SCORES)),
        "Diff. per text": difference(accuracy, paper.get("accuracy")),
        "Diff. per pair": difference(mean("pair_accuracy"), paper.get("accuracy")),
    }


def write(stem: Path, title: str, ours: list[list[str]], quoted: list[list[str]], legend: str = "") -> str:
    """Writes the Markdown and CSV files, and returns the Markdown."""
    text = "\n\n".join(filter(None, [f"# {title}", table(ours), legend, table(quoted) if quoted else ""])) + "\n"
    stem.with_suffix(".md").write_text(text, encoding="utf-8")
    with stem.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        # A note may begin with a model's name, which must not become a formula.
        csv.writer(file).writerows(
            [*row[:-1], f"'{row[-1]}" if row[-1][:1] in tuple("=+-@") else row[-1]] for row in ours
        )
    return text
