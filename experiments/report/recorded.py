"""`make results`: the project's records as the papers' tables, with the cells that are not run. It needs no data."""

import argparse
import itertools
from pathlib import Path

from ..papers import TABLES
from ..papers.scales import LARGEST_FIRST
from ..runner import records
from ..runner.records import Record
from . import comparisons, tables
from .markdown import table
from .outcomes import Outcome, recorded

RESULTS = Path(__file__).parents[1] / "results"


def runs(name: str) -> list[Record]:
    return records.read(RESULTS / f"{name}.jsonl")


def every_outcome(name: str, scale: str = "paper") -> list[list[Outcome]]:
    return recorded(TABLES[name].lines, runs("records" if scale == "paper" else scale), scale)


def outcomes(name: str, scale: str = "paper") -> list[Outcome]:
    """One for each line of a table. A cell's shorter run is shown until there is a whole one; its note says so."""
    by_line = zip(TABLES[name].lines, every_outcome(name, scale), strict=True)
    return [found[0] if found else Outcome(line, []) for line, found in by_line]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m experiments.report.recorded", description=__doc__)
    parser.add_argument("--scale", choices=LARGEST_FIRST, default="paper")
    parser.add_argument("--table", choices=TABLES, help="default: all")
    args = parser.parse_args()
    for name in [args.table] if args.table else TABLES:
        title = tables.titled(TABLES[name].title, args.scale)
        rows = tables.rows(outcomes(name, args.scale))
        print(f"# {title}\n\n{table(rows)}\n")
        differences = comparisons.of_table(name, list(itertools.chain(*every_outcome(name, args.scale))))
        if differences:
            print(f"## Differences\n\n{table(differences)}\n")
    print(f"{tables.LEGEND}\n\n{comparisons.LEGEND}")
