"""A processor's speed record as tables and a chart."""

import math
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..report.markdown import table
from .tasks import TASKS

Record = dict[str, Any]
FLOATING = ("OpenVINO", "ONNX Runtime")
# (task, our contender, the peers of which the fastest counts, the ratio aimed at)
TARGETS = [
    ("train-short", "minibert", ("transformers tuned",), 1.35),
    ("train-long", "minibert", ("transformers tuned",), 2.3),
    ("predict-short", "minibert", FLOATING, 1.05),
    ("predict-long", "minibert", FLOATING, 1.05),
    ("predict-short", "minibert int8", ("ONNX Runtime int8",), 1.1),
    ("predict-long", "minibert int8", ("ONNX Runtime int8",), 1.1),
    ("one-text", "minibert", FLOATING, 1.0),
]


class Ratio(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f}× ({self.low:.2f}–{self.high:.2f})"

    def verdict(self, target: float) -> str:
        return "met" if self.low >= target else "**missed**" if self.high < target else "not settled"


def ratio(ours: list[float], theirs: list[float]) -> Ratio:
    """How many times as fast we are: the geometric mean of the rounds' ratios, with Student's 95% interval."""
    from scipy.stats import t

    logs = np.log(np.divide(theirs, ours))
    spread = t.ppf(0.975, len(logs) - 1) * logs.std(ddof=1) / math.sqrt(len(logs))
    return Ratio(*np.exp(logs.mean() + np.array([0, -spread, spread])).tolist())


def typical(contender: Record) -> float:
    return statistics.geometric_mean(contender["seconds"])


def measured(record: Record) -> dict[str, Record]:
    return {name: record["tasks"][name] for name in TASKS if name in record.get("tasks", ())}


def about(record: Record) -> str:
    return f"{record['model']} in {record['precision']}, on {record['hardware']}"


def targets(record: Record, *, aligned: bool = True) -> str:
    rows = [["Work", "Against", "Times as fast (95% interval)", "Target", ""]]
    for name, ours, peers, target in (each for each in TARGETS if each[0] in measured(record)):
        results = record["tasks"][name]["contenders"]
        peer = min(peers, key=lambda peer: typical(results[peer]))
        found = ratio(results[ours]["seconds"], results[peer]["seconds"])
        title = TASKS[name].title + ", int8" * ("int8" in ours)
        rows.append(
            [title, peer + ", the faster peer" * (len(peers) > 1), str(found), f"{target:g}×", found.verdict(target)]
        )
    return table(rows, aligned=aligned)


def tables(record: Record, *, aligned: bool = True) -> str:
    versions = dict.fromkeys(pair for result in measured(record).values() for pair in result["versions"].items())
    heading = f"{about(record)}; {', '.join(map(' '.join, versions))}."
    parts = [table(_rows(name, result), aligned=aligned) for name, result in measured(record).items()]
    return "\n\n".join([heading, *parts])


def _rows(name: str, result: Record) -> list[list[str]]:
    task, results = TASKS[name], result["contenders"]
    unit = "Tokens/s" if result["matrix_seconds"] else "ms"
    title = f"{task.title}, {len(results['minibert']['seconds'])} rounds"
    rows = [[title, unit, "Peak GB", "Of matrix rate", "minibert's speed over it"]]
    for contender, each in results.items():
        speed = result["tokens"] / typical(each) if unit != "ms" else 1000 * typical(each) / result["texts"]
        least, ours = result["matrix_seconds"].get(contender), "minibert int8" if "int8" in contender else "minibert"
        share = f"{least / typical(each):.0%}" if least else ""
        lead = "" if contender == ours else str(ratio(results[ours]["seconds"], each["seconds"]))
        rows.append([contender, _number(speed), f"{each['peak_gb']:.1f}" * (task.kind != "cold"), share, lead])
    kept = [column for column in range(5) if any(row[column] for row in rows[1:])]
    return [[row[column] for column in kept] for row in rows]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def chart(record: Record, path: Path) -> None:
    from ..report.charts import OURS, THEIRS, panels, save

    results = measured(record)
    figure, axes = panels(len(results), columns=2, size=(5.5, 2.2))
    for axis, (name, result) in zip(axes, results.items(), strict=True):
        (_, unit, *_), *rows = _rows(name, result)
        names, values = [row[0] for row in rows], [float(row[1].replace(",", "")) for row in rows]
        bars = axis.barh(names, values, color=[OURS if "minibert" in each else THEIRS for each in names])
        axis.bar_label(bars, fmt=_number, padding=3)
        meaning = "ms; less is better" if unit == "ms" else "tokens a second"
        axis.set(title=f"{TASKS[name].title} ({meaning})", xticks=[], xlim=(0, max(values) * 1.2))
        axis.spines["bottom"].set_visible(False)
        axis.invert_yaxis()
    save(figure, about(record), path)
