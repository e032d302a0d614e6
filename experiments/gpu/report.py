"""The check's records as Markdown."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ..report.markdown import table
from .isolation import FAILED, NO_TIME, PASSED, SKIPPED
from .plan import TWO_GPUS
from .timings import title

Record = dict[str, Any]
# (texts, our contender, the peer, the ratio aimed at on an H100)
TARGETS = [
    ("short", "minibert compiled", "transformers", 4.0),
    ("short", "minibert", "transformers", 1.5),
    ("long", "minibert compiled", "transformers compiled", 1.3),
]
CONTESTS = [*(target[:3] for target in TARGETS), ("long", "minibert", "transformers")]


def gpu_records(folder: Path) -> list[Record]:
    """What a record says of its device counts, and not its file's name."""
    records = [json.loads(path.read_text(encoding="utf-8")) for path in sorted(folder.glob("check-*.json"))]
    return [record for record in records if record["device"] == "cuda"]


def section(records: list[Record]) -> str:
    if not records:
        return "**The CUDA, NCCL and MPS paths are untested: they have never run on a GPU.**"
    has_nccl = any(record["results"][TWO_GPUS]["status"] in (PASSED, FAILED) for record in records)
    parts = ["**The MPS path is untested.**" if has_nccl else "**The NCCL and MPS paths are untested.**"]
    for record in records:
        rows = [["Check", "Result", "Detail"]]
        for name, result in record["results"].items():
            rows.append([name, "**failed**" if result["status"] == FAILED else result["status"], result["detail"]])
        parts += [f"### {record['hardware']}", machine(record), summary(record), ratios(record)]
        parts.append(table(rows, aligned=False))
    return "\n\n".join(filter(None, parts))


def targets(records: list[Record]) -> str:
    """Only an H100 can meet or miss them. Of several, the slowest counts."""
    rows = [["Texts", "Ours", "Against", "Target", "Measured"]]
    for kind, ours, peer, target in TARGETS:
        found = [_ratio(record, kind, ours, peer) for record in records if "H100" in record["hardware"]]
        ratio = min(filter(None, found), default=None)
        verdict = f"{ratio:.2f}×, {'met' if ratio >= target else '**missed**'}" if ratio else "not measured"
        rows.append([kind, ours, peer, f"{target:g}×", verdict])
    return table(rows, aligned=False)


def machine(record: Record) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in record["versions"].items())
    if record["device"] == "cuda":
        where = f"{record['gpus']} × {record['hardware']}, {record['memory_gb']:g} GB; host {record['host']}"
    else:
        where = f"No GPU: a trial of the check itself, with very small models, on {record['hardware']}"
    return f"{where}; {versions}; commit {record['commit']}."


def summary(record: Record) -> str:
    counts = Counter(result["status"] for result in record["results"].values())
    return f"{counts[PASSED]} passed, {counts[FAILED]} failed, {counts[SKIPPED]} skipped" + (
        f", and there was no time for {counts[NO_TIME]}." if counts[NO_TIME] else "."
    )


def ratios(record: Record) -> str:
    rows = [[*contest, f"{ratio:.2f}×"] for contest in CONTESTS if (ratio := _ratio(record, *contest))]
    return table([["Texts", "Ours", "Against", f"Speed, in {record['precision']}"], *rows]) if rows else ""


def _ratio(record: Record, kind: str, ours: str, peer: str) -> float | None:
    speeds = [record["results"].get(title(kind, each), {}).get("tokens_per_second") for each in (ours, peer)]
    return speeds[0] / speeds[1] if all(speeds) else None
