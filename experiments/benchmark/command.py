"""The flags, the model and the record that the speed benchmark's commands share."""

import argparse
import sys
from collections.abc import Callable

from ..runner.arguments import parse_timing, some_of
from ..runner.machine import best_precision, hardware
from ..runner.records import Record, read_json, slug, write_json
from ..runner.speaking import exit_status, say
from . import exports, peers
from .processes import in_fresh_process
from .tasks import TASKS
from .workloads import write_classifier


def run(work: Callable[[argparse.Namespace], None], description: str | None, tasks: list[str]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--tasks", type=some_of(tasks), default=tasks, help=", ".join(tasks))
    parser.add_argument("--model", default="bert-base-uncased")
    args = parse_timing(parser, rounds=None)
    sys.exit(exit_status(work, args, stopped="stopped: what was recorded for earlier tasks is kept"))


def prepared(args: argparse.Namespace, *, for_peers: bool = False) -> str:
    """The classifier's folder, which is written once."""
    folder = args.out.resolve() / slug(args.model)
    if not (folder / "config.json").exists():
        in_fresh_process(write_classifier, args.model, folder)
    needs_onnx = for_peers and any(TASKS[name].kind != "train" for name in args.tasks)
    if needs_onnx and not (folder / "int8.onnx").exists():
        say("exporting the model for the peers")
        in_fresh_process(peers.export, str(folder))
    if any(TASKS[name].is_of_graphs for name in args.tasks):
        for name in exports.EXPORTS:  # They are written afresh, since it is today's code that is timed.
            in_fresh_process(exports.write, name, str(folder))
    return str(folder)


def add_to_record(args: argparse.Namespace, section: str, task: str, result: Record) -> Record:
    """There is one record for each model and kind of processor. What it holds for other tasks is kept."""
    processor = hardware("cpu")
    path = (args.records or args.out) / f"speed-{slug(args.model)}-{slug(processor)}.json"
    if path.exists():
        record = read_json(path)
    else:
        record = {"format_version": 2, "model": args.model, "hardware": processor, "precision": best_precision("cpu")}
    record.setdefault(section, {})[task] = result
    write_json(path, record)
    return record
