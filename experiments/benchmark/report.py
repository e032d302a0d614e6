"""A benchmark's record as tables and a chart."""

from pathlib import Path
from typing import Any

from ..report.markdown import table


def by_task(record: dict[str, Any]) -> dict[str, dict[str, Any]]:
    tasks: dict[str, dict[str, Any]] = {}
    for result in record["results"]:
        tasks.setdefault(result["task"], {})[result["contender"]] = result
    return tasks


def tables(record: dict[str, Any], *, aligned: bool = True) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in record["versions"].items())
    rates = ", ".join(f"{precision} {rate / 1e9:,.0f}" for precision, rate in record["matrix_rates"].items())
    parts = [f"{record['hardware']}; {versions}. Matrix products, in GFLOP/s: {rates}."]
    for task, results in by_task(record).items():
        ours = [name for name in results if name.startswith("minibert") and "fp32" not in name]
        rows = [[task, "Tokens/s", "Each round", "Peak GB", "Of matrix rate", *(f"{name} is" for name in ours)]]
        for name, result in results.items():
            speed = result["tokens_per_second"]
            rounds = ", ".join(f"{each:,.0f}" for each in result["rounds"])
            ratios = [f"{results[each]['tokens_per_second'] / speed:.2f}×" for each in ours]
            rows.append([name, f"{speed:,.0f}", rounds, f"{result['peak_gb']:.1f}", f"{result['share_of_rate']:.0%}"])
            rows[-1] += [""] * len(ours) if name.startswith("minibert") else ratios
        parts.append(table(rows, aligned=aligned))
    return "\n\n".join(parts)


def chart(record: dict[str, Any], path: Path) -> None:
    from ..report.charts import OURS, THEIRS, panels, save

    tasks = by_task(record)
    figure, axes = panels(len(tasks), columns=2, size=(5.5, 2.6))
    for axis, (task, results) in zip(axes, tasks.items(), strict=True):
        speeds = [result["tokens_per_second"] for result in results.values()]
        bars = axis.barh(list(results), speeds, color=[OURS if "minibert" in name else THEIRS for name in results])
        axis.bar_label(bars, fmt="{:,.0f}", padding=3)
        axis.set(title=task, xticks=[], xlim=(0, max(speeds) * 1.2))
        axis.spines["bottom"].set_visible(False)
        axis.invert_yaxis()
    save(figure, f"BERT-base, real tokens per second: {record['hardware']}", path)
