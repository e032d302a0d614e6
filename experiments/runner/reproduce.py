"""`make reproduce-table8` and its kin: the arguments, and the tables that they ask for."""

import argparse
import sys
import warnings
from pathlib import Path

from minibert import MinibertError, MinibertWarning, load_dataset

from ..papers import TABLES
from ..papers.any_dataset import forms_table
from ..papers.scales import SCALES
from ..report import descriptions, tables
from . import samples
from .reproduction import Reproduction
from .speaking import exit_status, say

LISTS, SETTINGS = ("text_column", "label_column", "columns"), ("format", "separator", "quote", "encoding")


def parse(argv: list[str] | None) -> argparse.Namespace:
    def words(text: str) -> list[str]:
        return text.replace(",", " ").split()

    def names(text: str) -> list[str]:
        return [name.strip() for name in text.split(",")]

    parser = argparse.ArgumentParser(prog="python -m experiments.runner.reproduce", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=[*descriptions.TITLES, *TABLES])
    parser.add_argument("--scale", choices=("paper", *SCALES), default="paper")
    parser.add_argument("--datasets", type=words, help="only these; for Table 8, any that minibert knows by name")
    parser.add_argument("--data", help="for Table 8: a file of your own, read as minibert train reads it")
    for name in LISTS:
        parser.add_argument(f"--{name.replace('_', '-')}", type=names, action="extend", help="of that file, as in A,B")
    for name in SETTINGS:
        parser.add_argument(f"--{name}", type=lambda text: {"tab": "\t", "none": ""}.get(text, text), help="likewise")
    parser.add_argument("--multi-label", action="store_true", help="of that file")
    parser.add_argument("--against", help="the line that the others are compared with; default: each dataset's first")
    parser.add_argument("--runs", type=names, help="only the lines with these titles, as in S,AA")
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
    if args.epochs is not None and args.epochs < 1:
        parser.error("--epochs must be at least 1")
    args.reading = {name: value for name in (*LISTS, *SETTINGS) if (value := getattr(args, name)) is not None}
    if (args.reading or args.multi_label) and not args.data:
        parser.error("only a file is read by such flags: give --data")
    args.datasets = args.datasets or []
    return args


def main(argv: list[str] | None = None) -> int:
    return exit_status(_reproduce_tables, parse(argv))


def _reproduce_tables(args: argparse.Namespace) -> None:
    known = [*descriptions.BERT4TC, *descriptions.DOCBERT, "scaledata"]
    if args.data:
        args.datasets.append(_read_file(args))
    if "table8" not in args.tables and (unknown := set(args.datasets) - set(known)):
        raise MinibertError(f"only Table 8 runs on {min(unknown)}: choose among {', '.join(known)}")
    for name in args.tables:
        if name in descriptions.TITLES:
            rows = descriptions.describe(name, args.datasets, args.scale)
            print(tables.write(args.out / name, descriptions.TITLES[name], rows))
        else:
            _reproduce(name, args)


def _reproduce(name: str, args: argparse.Namespace) -> None:
    titles = dict.fromkeys(line.title for line in TABLES[name].lines)
    wrong = [title for title in (*(args.runs or ()), args.against) if title and title not in titles]
    if wrong and len(args.tables) == 1:
        raise MinibertError(f"{name} has no line {wrong[0]!r}: choose among {', '.join(titles)}")
    grids = {name: TABLES[name]}
    for other in (each for each in args.datasets if name == "table8" and each not in descriptions.BERT4TC):
        grids[f"table8-{Path(other).name}"] = forms_table(other, samples.dataset(other), args.scale)
    asked = [each for title, grid in grids.items() if (each := Reproduction(title, grid, args)).lines]
    with warnings.catch_warnings():
        if args.scale == "quick":  # a tiny model on a sample cuts texts and misses labels in most cells
            warnings.simplefilter("ignore", MinibertWarning)
        for reproduction in asked:
            reproduction.run()
    if not asked:
        say(f"{name} has no such cells")


def _read_file(args: argparse.Namespace) -> str:
    """Returns the name that it goes by. Records know it by that and by its rows, wherever it lies."""
    path = Path(args.data).expanduser()
    data = load_dataset(path, multi_label=args.multi_label, **args.reading)
    if not isinstance(data.train.texts[0], str):
        raise MinibertError(
            f"{path} holds pairs, which leave no room for an auxiliary sentence: name one --text-column"
        )
    name = path.resolve().name
    name = name if "." in name else f"./{name}"  # or it could pass for a named dataset
    samples.own_files[name] = data
    return name


if __name__ == "__main__":
    sys.exit(main())
