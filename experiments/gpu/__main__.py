"""`make gpu-check`: check each path on this GPU, then time it. Needs no network and no data."""

import argparse
import platform
import sys
import tempfile
import time
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from ..runner.arguments import parse_with_output
from ..runner.machine import commit, hardware
from ..runner.records import Record, slug, write_json
from . import report
from .isolation import FAILED, NO_TIME, attempt
from .plan import Card, Job, plan

SECONDS = 440  # which leaves 40 of eight minutes for Python to start and end


def describe(card: Card) -> Record:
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


def run_jobs(jobs: list[Job], deadline: float, record: Record, path: Path) -> None:
    """The record is written after each, so that it says what was found even if the command is killed."""
    record["results"] = {job.name: {"status": NO_TIME, "detail": "not begun"} for job in jobs}
    write_json(path, record)
    for job in jobs:
        result = attempt(job, deadline)
        record["results"][job.name] = result
        write_json(path, record)
        print(f"{result['status']:8}{job.name}: {result['detail']}", flush=True)
        print(result.get("traceback", ""), end="", file=sys.stderr, flush=True)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.gpu", description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu only tries the check itself")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="for all the checks together")
    args = parse_with_output(parser, argv, "runs/gpu-check")
    deadline = time.monotonic() + args.seconds
    if args.device == "cuda" and not torch.cuda.is_available():
        print(f"error: torch {torch.__version__} finds no CUDA device, so nothing was checked", file=sys.stderr)
        return 2

    card = Card.find(args.device)
    record = describe(card)
    path = args.out / f"check-{args.device}-{slug(record['hardware'])}.json"
    print(report.machine(record), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        run_jobs(plan(card, Path(scratch)), deadline, record, path)
    for paragraph in (report.ratios(record), report.summary(record), f"The record is {path}"):
        if paragraph:
            print(f"\n{paragraph}")
    has_failed = any(result["status"] == FAILED for result in record["results"].values())
    return 1 if has_failed else 0


if __name__ == "__main__":
    sys.exit(main())
