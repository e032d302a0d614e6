"""A processor's speed record as tables and a chart."""

import math
import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..report.markdown import Rows, table, without_empty_columns
from ..runner.records import Record
from .tasks import TASKS


class Target(NamedTuple):
    task: str
    ours: str
    peers: tuple[str, ...]  # The fastest of them counts.
    times_as_fast: float


FLOAT_PEERS = ("OpenVINO", "ONNX Runtime")
TARGETS = [
    Target("train-short", "minibert", ("transformers tuned",), 1.35),
    Target("train-long", "minibert", ("transformers tuned",), 2.3),
    Target("predict-short", "minibert", FLOAT_PEERS, 1.05),
    Target("predict-long", "minibert", FLOAT_PEERS, 1.05),
    Target("predict-short", "minibert int8", ("ONNX Runtime int8",), 1.1),
    Target("predict-long", "minibert int8", ("ONNX Runtime int8",), 1.1),
    Target("one-text", "minibert", FLOAT_PEERS, 1.0),
]


class Ratio(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f}× ({self.low:.2f}–{self.high:.2f})"

    def verdict(self, target: float) -> str:
        if self.low >= target:
            return "met"
        return "**missed**" if self.high < target else "not settled"


def ratio(ours: list[float], theirs: list[float]) -> Ratio:
    """How many times as fast we are: the geometric mean of the rounds' ratios, with Student's 95% interval."""
    from scipy.stats import t

    logs = np.log(np.divide(theirs, ours))
    mean = logs.mean()
    spread = t.ppf(0.975, len(logs) - 1) * logs.std(ddof=1) / math.sqrt(len(logs))
    return Ratio(math.exp(mean), math.exp(mean - spread), math.exp(mean + spread))


def about(record: Record) -> str:
    return f"{record['model']} in {record['precision']}, on {record['hardware']}"


def targets(record: Record, *, aligned: bool = True) -> str:
    rows = [["Work", "Against", "Times as fast (95% interval)", "Target", ""]]
    results = _results(record)
    for target in TARGETS:
        if target.task not in results:
            continue
        timings = results[target.task]["contenders"]
        peer = min(target.peers, key=lambda peer: _typical_seconds(timings[peer]))
        found = ratio(timings[target.ours]["seconds"], timings[peer]["seconds"])
        title = TASKS[target.task].title
        if "int8" in target.ours:
            title += ", int8"
        if len(target.peers) > 1:
            peer += ", the faster peer"
        rows.append([title, peer, str(found), f"{target.times_as_fast:g}×", found.verdict(target.times_as_fast)])
    return table(rows, aligned=aligned)


def tables(record: Record, *, aligned: bool = True) -> str:
    results = _results(record)
    versions = [f"{package} {number}" for result in results.values() for package, number in result["versions"].items()]
    parts = [f"{about(record)}; {', '.join(dict.fromkeys(versions))}."]
    parts += [table(_rows(task, result), aligned=aligned) for task, result in results.items()]
    return "\n\n".join(parts)


def chart(record: Record, path: Path) -> None:
    from ..report.charts import BLUE, GREY, panels, save

    results = _results(record)
    figure, axes = panels(len(results), columns=2, size=(5.5, 2.2))
    for axis, (task, result) in zip(axes, results.items(), strict=True):
        speeds = _speeds(result)
        colors = [BLUE if "minibert" in name else GREY for name in speeds]
        bars = axis.barh(list(speeds), list(speeds.values()), color=colors)
        axis.bar_label(bars, fmt=_number, padding=3)
        unit = "tokens a second" if _is_throughput(result) else "ms; less is better"
        axis.set(title=f"{TASKS[task].title} ({unit})", xticks=[], xlim=(0, max(speeds.values()) * 1.2))
        axis.spines["bottom"].set_visible(False)
        axis.invert_yaxis()
    save(figure, about(record), path)


def _results(record: Record) -> dict[str, Record]:
    """The result of each task that was measured, in the tasks' own order."""
    return {task: record["tasks"][task] for task in TASKS if task in record.get("tasks", ())}


def _rows(task: str, result: Record) -> Rows:
    timings = result["contenders"]
    title = f"{TASKS[task].title}, {len(timings['minibert']['seconds'])} rounds"
    unit = "Tokens/s" if _is_throughput(result) else "ms"
    rows = [[title, unit, "Peak GB", "Of matrix rate", "minibert's speed over it"]]
    for name, speed in _speeds(result).items():
        timing = timings[name]
        peak = "" if TASKS[task].kind == "cold" else f"{timing['peak_gb']:.1f}"
        matrix_seconds = result["matrix_seconds"].get(name)
        share = f"{matrix_seconds / _typical_seconds(timing):.0%}" if matrix_seconds else ""
        ours = "minibert int8" if "int8" in name else "minibert"
        lead = "" if name == ours else str(ratio(timings[ours]["seconds"], timing["seconds"]))
        rows.append([name, _number(speed), peak, share, lead])
    return without_empty_columns(rows)


def _is_throughput(result: Record) -> bool:
    """Whether the task has many texts at once. Otherwise it is the latency that counts."""
    return bool(result["matrix_seconds"])


def _speeds(result: Record) -> dict[str, float]:
    """Each contender's tokens a second, or its milliseconds for a text, rounded as they are shown."""
    speeds = {}
    for name, timing in result["contenders"].items():
        seconds = _typical_seconds(timing)
        speed = result["tokens"] / seconds if _is_throughput(result) else 1000 * seconds / result["texts"]
        speeds[name] = round(speed, 0 if speed >= 100 else 1)
    return speeds


def _typical_seconds(timing: Record) -> float:
    return statistics.geometric_mean(timing["seconds"])


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
