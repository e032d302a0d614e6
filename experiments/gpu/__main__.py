"""`make gpu-check`: check each path on this GPU, then time it. Needs no network and no data."""

import argparse
import json
import platform
import re
import sys
import tempfile
import time
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from ..runner.machine import commit, hardware
from . import report
from .isolation import FAILED, NO_TIME, attempt
from .plan import Card, plan

SECONDS = 440  # which leaves 40 of eight minutes for Python to start and end


def describe(card: Card) -> dict[str, Any]:
    versions = {"Python": platform.python_version(), "torch": torch.__version__, "CUDA": torch.version.cuda}
    versions["transformers"] = version("transformers") if find_spec("transformers") else None
    return {
        "format_version": 1,
        "device": card.device,
        "hardware": hardware(card.device),
        "gpus": card.gpus,
        "memory_gb": card.memory_gb,
        "precision": card.precision,
        "host": hardware("cpu"),
        "versions": {name: number for name, number in versions.items() if number},
        "commit": commit(),
    }


def save(record: dict[str, Any], path: Path) -> None:
    draft = path.with_suffix(".part")  # so that a kill leaves the last whole record
    draft.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    draft.replace(path)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.gpu", description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu only tries the check itself")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="for all the checks together")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check"), help="the folder for the record")
    args = parser.parse_args(argv)
    deadline = time.monotonic() + args.seconds
    if args.device == "cuda" and not torch.cuda.is_available():
        print(f"error: torch {torch.__version__} finds no CUDA device, so nothing was checked", file=sys.stderr)
        return 2

    card = Card.find(args.device)
    record = describe(card)
    name = "-".join(re.findall(r"[a-z0-9]+", record["hardware"].lower()))
    path = args.out / f"check-{args.device}-{name}.json"
    args.out.mkdir(parents=True, exist_ok=True)
    print(report.machine(record), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        jobs = plan(card, Path(scratch))
        results = record["results"] = {job.name: {"status": NO_TIME, "detail": "not begun"} for job in jobs}
        save(record, path)
        for job in jobs:
            result = results[job.name] = attempt(job, deadline)
            save(record, path)
            print(f"{result['status']:8}{job.name}: {result['detail']}", flush=True)
            print(result.get("traceback", ""), end="", file=sys.stderr, flush=True)
    for part in filter(None, (report.ratios(record), report.summary(record), f"The record is {path}")):
        print(f"\n{part}")
    return int(any(result["status"] == FAILED for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
