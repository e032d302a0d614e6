"""`make reproduce-table8` and its kin: the arguments, and the tables that they ask for."""

import argparse
import sys
import warnings
from pathlib import Path

from minibert import MinibertError, MinibertWarning, load_dataset

from ..papers import TABLES
from ..papers.any_dataset import forms_table
from ..papers.cells import Table
from ..papers.scales import SCALES
from ..report import descriptions, tables
from . import samples
from .reproduction import Reproduction
from .speaking import exit_status, say

READING = ("text_column", "label_column", "columns", "format", "separator", "encoding")


def parse(argv: list[str] | None) -> argparse.Namespace:
    def words(text: str) -> list[str]:
        return text.replace(",", " ").split()

    parser = argparse.ArgumentParser(prog="python -m experiments.runner.reproduce", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=[*descriptions.TITLES, *TABLES])
    parser.add_argument("--scale", choices=("paper", *SCALES), default="paper")
    parser.add_argument("--datasets", type=words, help="only these; for Table 8, any that minibert knows by name")
    parser.add_argument("--data", help="for Table 8: a file of your own, read as minibert train reads it")
    for name in READING:
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=words if name == "columns" else str, help="of that file"
        )
    parser.add_argument("--multi-label", action="store_true", help="of that file")
    parser.add_argument("--against", help="the line that the others are compared with; default: each dataset's first")
    parser.add_argument(
        "--runs", type=lambda text: text.split(","), help="only the lines with these titles, as in S,AA"
    )
    parser.add_argument("--seeds", type=lambda text: [int(seed) for seed in words(text)], default=[0])
    parser.add_argument("--model", help="in place of the paper's")
    parser.add_argument("--epochs", type=int, help="in place of the paper's")
    parser.add_argument("--vectors", help="for DocBERT's neural baselines: a word2vec or GloVe text file")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"), help="for tables, and models in progress")
    parser.add_argument("--records", type=Path, help="default: records.jsonl in that folder")
    parser.add_argument("--plan", action="store_true", help="print the plan, and run nothing")
    args = parser.parse_args(argv)
    args.records = args.records or args.out / "records.jsonl"
    if args.vectors and not Path(args.vectors).is_file():
        parser.error(f"{args.vectors} is not a file")
    if args.data and not Path(args.data).expanduser().exists():
        parser.error(f"{args.data} is not a file")
    args.datasets = [*(args.datasets or ()), *filter(None, [args.data])]
    return args


def main(argv: list[str] | None = None) -> int:
    return exit_status(_reproduce_tables, parse(argv))


def _reproduce_tables(args: argparse.Namespace) -> None:
    known = [*descriptions.BERT4TC, *descriptions.DOCBERT, "scaledata"]
    if "table8" not in args.tables and (unknown := set(args.datasets) - set(known)):
        raise MinibertError(f"only Table 8 runs on {min(unknown)}: choose among {', '.join(known)}")
    for name in args.tables:
        if name in descriptions.TITLES:
            rows = descriptions.describe(name, args.datasets, args.scale)
            print(tables.write(args.out / name, descriptions.TITLES[name], rows))
            continue
        grids = {name: TABLES[name]} | (_other_datasets(args) if name == "table8" else {})
        if args.against and all(line.title != args.against for line in TABLES[name].lines):
            raise MinibertError(f"{name} has no line {args.against!r} to compare with")
        asked = [each for title, grid in grids.items() if (each := Reproduction(title, grid, args)).lines]
        with warnings.catch_warnings():
            if args.scale == "quick":  # a tiny model on a sample cuts texts and misses labels in most cells
                warnings.simplefilter("ignore", MinibertWarning)
            for reproduction in asked:
                reproduction.run()
        if not asked:
            say(f"{name} has no such cells")


def _other_datasets(args: argparse.Namespace) -> dict[str, Table]:
    """A table for each dataset or file that the paper does not have."""
    others = [name for name in args.datasets if name not in descriptions.BERT4TC]
    reading = {name: value for name in (*READING, "multi_label") if (value := getattr(args, name))}
    for name in others:
        if name == args.data or Path(name).is_file():
            samples.own_files[name] = load_dataset(Path(name), **reading)
    return {f"table8-{name}": forms_table(name, samples.dataset(name)) for name in others}


if __name__ == "__main__":
    sys.exit(main())
