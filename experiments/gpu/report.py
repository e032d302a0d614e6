"""The check's records as Markdown."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ..report.markdown import table
from ..runner.records import Record, read_json
from .isolation import FAILED, NO_TIME, PASSED, SKIPPED
from .plan import TWO_GPUS
from .timings import title


class Contest(NamedTuple):
    texts: str
    ours: str
    peer: str


CONTESTS = [
    Contest("short", "minibert", "transformers"),
    Contest("long", "minibert", "transformers"),
    Contest("short", "minibert compiled", "transformers"),
    Contest("long", "minibert compiled", "transformers compiled"),
]


def gpu_records(folder: Path) -> list[Record]:
    """A record counts by what it says of its device, and not by its file's name."""
    records = [read_json(path) for path in sorted(folder.glob("check-*.json"))]
    return [record for record in records if record["device"] == "cuda"]


def section(records: list[Record]) -> str:
    if not records:
        return "**The CUDA, NCCL and MPS paths are untested: they have never run on a GPU.**"
    has_nccl = any(record["results"].get(TWO_GPUS, {}).get("status") in (PASSED, FAILED) for record in records)
    parts = ["**The MPS path is untested.**" if has_nccl else "**The NCCL and MPS paths are untested.**"]
    for record in records:
        rows = [["Check", "Result", "Detail"]]
        for name, result in record["results"].items():
            status = "**failed**" if result["status"] == FAILED else result["status"]
            earlier = f" (earlier, with {result['earlier']})" if "earlier" in result else ""
            rows.append([name, status, result["detail"] + earlier])
        parts += [f"### {record['hardware']}", machine(record), summary(record), ratios(record)]
        parts.append(table(rows, aligned=False))
    return "\n\n".join(filter(None, parts))


def machine(record: Record) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in record["versions"].items())
    if record["device"] == "cuda":
        where = f"{record['gpus']} × {record['hardware']}, {record['memory_gb']:g} GB; host {record['host']}"
    else:
        where = f"No GPU: a trial of the check itself, with very small models, on {record['hardware']}"
    return f"{where}; {versions}; commit {record['commit']}."


def summary(record: Record) -> str:
    counts = Counter(result["status"] for result in record["results"].values())
    text = f"{counts[PASSED]} passed, {counts[FAILED]} failed, {counts[SKIPPED]} skipped"
    if counts[NO_TIME]:
        text += f", and there was no time for {counts[NO_TIME]}"
    return f"{text}."


def ratios(record: Record) -> str:
    rows = []
    for contest in CONTESTS:
        ratio = _ratio(record, contest)
        if ratio:
            rows.append([*contest, f"{ratio:.2f}×"])
    return table([["Texts", "Ours", "Against", f"Speed, in {record['precision']}"], *rows]) if rows else ""


def _ratio(record: Record, contest: Contest) -> float | None:
    """How many times as fast ours is, if both were timed."""

    def speed(contender: str) -> float | None:
        return record["results"].get(title(contest.texts, contender), {}).get("tokens_per_second")

    ours = speed(contest.ours)
    theirs = speed(contest.peer)
    return ours / theirs if ours and theirs else None
