"""`make results`: the project's records as the papers' tables, with the cells that are not run. It needs no data."""

import argparse

from ..papers import TABLES
from ..papers.scales import SCALES
from . import figures, tables
from .markdown import table

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m experiments.report.recorded", description=__doc__)
    parser.add_argument("--scale", choices=("paper", *SCALES), default="paper")
    parser.add_argument("--table", choices=TABLES, help="default: all")
    args = parser.parse_args()
    for name in [args.table] if args.table else TABLES:
        title = tables.titled(TABLES[name].title, args.scale)
        rows = tables.rows(figures.outcomes(name, args.scale))
        print(f"# {title}\n\n{table(rows)}\n")
    print(tables.LEGEND)
