"""`make benchmark-family`: each of BERT's family beside transformers, and ModernBERT on long texts."""

import argparse
import sys

from ...runner.arguments import parse_timing, some_of
from ...runner.records import save_measurement
from ...runner.speaking import exit_status
from . import memory, report, speed

TASKS = {
    "short": (speed.short_texts, report.short_texts),
    "long": (speed.long_text, report.long_text),
    "memory": (memory.measure, report.memory),
}


def measure(args: argparse.Namespace) -> None:
    for name in args.tasks:
        task, describe = TASKS[name]
        results = task(args.out.resolve(), args.rounds)
        print(describe(save_measurement((args.records or args.out) / f"family-{name}.json", **results)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark.family", description=__doc__)
    parser.add_argument("--tasks", type=some_of(list(TASKS)), default=list(TASKS), help=", ".join(TASKS))
    args = parse_timing(parser, rounds=3)
    sys.exit(exit_status(measure, args, stopped="stopped: what was recorded for earlier tasks is kept"))
