"""A processor's speed record as tables and a chart."""

import math
import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..report.markdown import Rows, table, without_empty_columns
from ..runner.records import Record
from .tasks import TASKS


class Comparison(NamedTuple):
    task: str
    ours: str
    peers: tuple[str, ...]  # The fastest of them counts.


FLOAT_PEERS = ("OpenVINO", "ONNX Runtime")
COMPARISONS = [
    Comparison("train-short", "minibert", ("transformers tuned",)),
    Comparison("train-long", "minibert", ("transformers tuned",)),
    Comparison("predict-short", "minibert", FLOAT_PEERS),
    Comparison("predict-long", "minibert", FLOAT_PEERS),
    Comparison("predict-short", "minibert int8", ("ONNX Runtime int8",)),
    Comparison("predict-long", "minibert int8", ("ONNX Runtime int8",)),
    Comparison("one-text", "minibert", FLOAT_PEERS),
    Comparison("cold-start", "minibert", FLOAT_PEERS),
    Comparison("export-short", "minibert export", ("ONNX Runtime",)),
    Comparison("export-one-text", "minibert export", ("ONNX Runtime",)),
]


class Ratio(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f}× ({self.low:.2f}–{self.high:.2f})"


def ratio(ours: list[float], theirs: list[float]) -> Ratio:
    """How many times as fast we are: the geometric mean of the rounds' ratios, with Student's 95% interval."""
    from scipy.stats import t

    logs = np.log(np.divide(theirs, ours))
    mean = logs.mean()
    spread = t.ppf(0.975, len(logs) - 1) * logs.std(ddof=1) / math.sqrt(len(logs))
    return Ratio(math.exp(mean), math.exp(mean - spread), math.exp(mean + spread))


def about(record: Record) -> str:
    return f"{record['model']} in {record['precision']}, on {record['hardware']}"


def ratios(record: Record, *, aligned: bool = True) -> str:
    rows = [["Work", "minibert", "Fastest peer", "Times as fast"]]
    results = _results(record)
    for task, ours, peers in COMPARISONS:
        if task not in results:
            continue
        timings = results[task]["contenders"]
        peer = min(peers, key=lambda peer: _typical_seconds(timings[peer]))
        found = ratio(timings[ours]["seconds"], timings[peer]["seconds"])
        title = TASKS[task].title
        if "int8" in ours:
            title += ", int8"
        rows.append([title, speed_of(record, task, ours), peer, str(found)])
    return table(rows, aligned=aligned)


def speed_of(record: Record, task: str, contender: str) -> str:
    """With its unit."""
    return f"{_number(_speeds(task, record['tasks'][task])[contender])} {_unit(task)}"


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
        speeds = _speeds(task, result)
        colors = [BLUE if "minibert" in name else GREY for name in speeds]
        bars = axis.barh(list(speeds), list(speeds.values()), color=colors)
        axis.bar_label(bars, fmt=_number, padding=3)
        unit = "tokens a second" if _is_throughput(task) else "ms; less is better"
        axis.set(title=f"{TASKS[task].title} ({unit})", xticks=[], xlim=(0, max(speeds.values()) * 1.2))
        axis.spines["bottom"].set_visible(False)
        axis.invert_yaxis()
    save(figure, about(record), path)


def _results(record: Record) -> dict[str, Record]:
    """The result of each task that was measured, in the tasks' own order."""
    return {task: record["tasks"][task] for task in TASKS if task in record.get("tasks", ())}


def _rows(task: str, result: Record) -> Rows:
    timings = result["contenders"]
    in_float = "minibert export" if TASKS[task].is_of_graphs else "minibert"
    title = f"{TASKS[task].title}, {len(timings[in_float]['seconds'])} rounds"
    rows = [[title, _unit(task), "Peak GB", "Of matrix rate", "minibert's speed over it"]]
    for name, speed in _speeds(task, result).items():
        timing = timings[name]
        peak = "" if TASKS[task].kind == "cold" else f"{timing['peak_gb']:.1f}"
        matrix_seconds = result["matrix_seconds"].get(name)
        share = f"{matrix_seconds / _typical_seconds(timing):.0%}" if matrix_seconds else ""
        ours = f"{in_float} int8" if "int8" in name else in_float
        lead = "" if name == ours else str(ratio(timings[ours]["seconds"], timing["seconds"]))
        rows.append([name, _number(speed), peak, share, lead])
    return without_empty_columns(rows)


def _is_throughput(task: str) -> bool:
    """Whether the task has many texts at once. Otherwise it is the latency that counts."""
    return TASKS[task].kind in ("train", "predict")


def _unit(task: str) -> str:
    return "tokens/s" if _is_throughput(task) else "ms"


def _speeds(task: str, result: Record) -> dict[str, float]:
    """Each contender's tokens a second, or its milliseconds for a text, rounded as they are shown."""
    speeds = {}
    for name, timing in result["contenders"].items():
        seconds = _typical_seconds(timing)
        speed = result["tokens"] / seconds if _is_throughput(task) else 1000 * seconds / result["texts"]
        speeds[name] = round(speed, 0 if speed >= 100 else 1)
    return speeds


def _typical_seconds(timing: Record) -> float:
    return statistics.geometric_mean(timing["seconds"])


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
