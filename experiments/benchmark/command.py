"""The flags, the model and the record that the speed benchmark's commands share."""

import argparse
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..runner.machine import best_precision, hardware
from ..runner.speaking import exit_status, say
from . import peers
from .measure import in_fresh_process
from .tasks import TASKS
from .workloads import write_classifier


def run(work: Callable[[argparse.Namespace], None], description: str | None, tasks: list[str]) -> None:
    parser = argparse.ArgumentParser(description=description)
    names = ", ".join(tasks)
    parser.add_argument("--tasks", type=lambda text: text.replace(",", " ").split(), default=tasks, help=names)
    parser.add_argument("--rounds", type=int, help="by default from 5 to 12, by the task")
    parser.add_argument("--model", default="bert-base-uncased")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"), help="for the model, in each peer's form")
    parser.add_argument("--records", type=Path, help="the folder of the records; by default --out")
    args = parser.parse_args()
    if not args.tasks or not set(args.tasks) <= set(tasks):
        parser.error(f"--tasks takes some of {names}")
    if args.rounds is not None and args.rounds < 2:
        parser.error("an interval needs at least 2 rounds")
    sys.exit(exit_status(work, args, stopped="stopped: what was recorded for earlier tasks is kept"))


def prepared(args: argparse.Namespace, *, for_peers: bool = False) -> str:
    """The classifier's folder, which is written once."""
    folder = args.out.resolve() / _slug(args.model)
    if not (folder / "config.json").exists():
        in_fresh_process(write_classifier, args.model, folder)
    needs_onnx = for_peers and any(TASKS[name].kind != "train" for name in args.tasks)
    if needs_onnx and not (folder / "int8.onnx").exists():
        say("exporting the model for the peers")
        in_fresh_process(peers.export, str(folder))
    return str(folder)


def record_path(args: argparse.Namespace) -> Path:
    """One record for each model and kind of processor."""
    name = _slug(f"speed {args.model} {hardware('cpu')}")
    return (args.records or args.out) / f"{name}.json"


def add_to_record(args: argparse.Namespace, section: str, name: str, result: dict[str, Any]) -> dict[str, Any]:
    """What was measured earlier for other tasks is kept."""
    path, about = record_path(args), {"hardware": hardware("cpu"), "precision": best_precision("cpu")}
    record = json.loads(path.read_text()) if path.exists() else {"format_version": 2, "model": args.model, **about}
    record.setdefault(section, {})[name] = result
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record, indent=1) + "\n")
    return record


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
