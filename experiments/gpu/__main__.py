"""`make gpu-check`: check each path on this GPU, then time it. Needs no network and no data."""

import argparse
import platform
import sys
import tempfile
import time
from contextlib import closing
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from ..runner.arguments import parse_with_output
from ..runner.machine import commit, hardware
from ..runner.records import Record, read_json, slug, write_json
from . import report
from .isolation import FAILED, NO_TIME, Worker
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


def earlier_results(path: Path, record: Record) -> Record:
    """Those in this card's record. Any that were found with other code, or on another machine, say so."""
    if not path.exists():
        return {}
    earlier = read_json(path)
    results = earlier.pop("results")
    if earlier == record:
        return results
    found_with = f"commit {earlier['commit']}, torch {earlier['versions']['torch']}"
    return {name: {"earlier": found_with} | result for name, result in results.items()}


def chosen_jobs(jobs: list[Job], only: str, earlier: Record) -> list[Job]:
    """Those with one of these words in their name, or with one as their earlier status."""
    wanted = [words.strip().lower() for words in only.split(",") if words.strip()]

    def is_chosen(job: Job) -> bool:
        status = earlier.get(job.name, {}).get("status")
        return any(words == status or words in job.name.lower() for words in wanted)

    return list(filter(is_chosen, jobs))


def run_jobs(jobs: list[Job], deadline: float, record: Record, path: Path) -> None:
    """The record is written after each, so that it says what was found even if the command is killed."""
    for job in jobs:
        record["results"][job.name] = {"status": NO_TIME, "detail": "not begun"}
    write_json(path, record)
    with closing(Worker()) as worker:
        for job in jobs:
            result = worker.attempt(job, deadline)
            record["results"][job.name] = result
            write_json(path, record)
            print(f"{result['status']:8}{job.name}: {result['detail']}", flush=True)
            print(result.get("traceback", ""), end="", file=sys.stderr, flush=True)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.gpu", description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu only tries the check itself")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="for all the checks together")
    parser.add_argument("--only", help='parts of checks\' names, or "failed" or "no time", with commas between them')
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
        jobs = plan(card, Path(scratch))
        record["results"] = earlier_results(path, record) if args.only else {}
        chosen = chosen_jobs(jobs, args.only, record["results"]) if args.only else jobs
        if not chosen:
            names = "\n".join(job.name for job in jobs)
            print(f"error: no check has the name or the result {args.only!r}; the names are:\n{names}", file=sys.stderr)
            return 2
        run_jobs(chosen, deadline, record, path)
    for paragraph in (report.ratios(record), report.summary(record), f"The record is {path}"):
        if paragraph:
            print(f"\n{paragraph}")
    statuses = {record["results"][job.name]["status"] for job in chosen}
    if NO_TIME in statuses:
        print('\nTo go on, run it again with --only "no time", or in make with ONLY="no time".')
    return 1 if FAILED in statuses else 0


if __name__ == "__main__":
    sys.exit(main())
