"""`make reproduce-table8` and its kin: the arguments, and the tables that they ask for."""

import argparse
import sys
import warnings
from pathlib import Path

from minibert import MinibertError, MinibertWarning, load_dataset

from ..papers import TABLES
from ..papers.bert4tc import forms_table
from ..papers.cells import Cell, Table
from ..papers.scales import SCALES
from ..report import descriptions
from ..report.markdown import write_table
from . import records, samples
from .arguments import integers, parse_with_output, words
from .reproduction import Reproduction
from .speaking import exit_status, say

# The flags that say how to read a user's file.
COLUMN_FLAGS = ("text_column", "label_column", "columns")
FORMAT_FLAGS = ("format", "separator", "quote", "encoding")


def main(argv: list[str] | None = None) -> int:
    return exit_status(_reproduce_tables, parse(argv))


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m experiments.runner.reproduce", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=[*descriptions.TITLES, *TABLES])
    parser.add_argument("--scale", choices=("paper", *SCALES), default="paper")
    parser.add_argument("--datasets", type=words, default=[], help="only these; for Table 8, any that minibert knows")
    parser.add_argument("--data", help="for Table 8: a file of your own, read as minibert train reads it")
    for name in COLUMN_FLAGS:
        parser.add_argument(f"--{name.replace('_', '-')}", type=_names, action="extend", help="of that file, as in A,B")
    for name in FORMAT_FLAGS:
        parser.add_argument(f"--{name}", type=_format_setting, help="of that file")
    parser.add_argument("--multi-label", action="store_true", help="of that file")
    parser.add_argument("--against", help="the line that the others are compared with; default: each dataset's first")
    parser.add_argument("--runs", type=_names, default=[], help="only the lines with these titles, as in S,AA")
    parser.add_argument("--seeds", type=integers, default=[0])
    parser.add_argument("--model", help="in place of the paper's")
    parser.add_argument("--epochs", type=int, help="in place of the paper's")
    parser.add_argument("--vectors", help="for DocBERT's neural baselines: a word2vec or GloVe text file")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--plan", action="store_true", help="print the plan, and run nothing")
    args = parse_with_output(parser, argv, "runs/reproduce", "records.jsonl")
    if args.vectors and not Path(args.vectors).is_file():
        parser.error(f"{args.vectors} is not a file")
    if args.epochs is not None and args.epochs < 1:
        parser.error("--epochs must be at least 1")
    args.reading = {name: vars(args)[name] for name in COLUMN_FLAGS + FORMAT_FLAGS if vars(args)[name] is not None}
    if (args.reading or args.multi_label) and not args.data:
        parser.error("only a file is read by such flags: give --data")
    return args


def _names(text: str) -> list[str]:
    """A list with commas between its items, which may have spaces in them."""
    return [name.strip() for name in text.split(",")]


def _format_setting(text: str) -> str:
    return {"tab": "\t", "none": ""}.get(text, text)


def _reproduce_tables(args: argparse.Namespace) -> None:
    if args.data:
        args.datasets.append(_read_own_file(args))
    known = [*descriptions.BERT4TC, *descriptions.DOCBERT, "scaledata"]
    unknown = set(args.datasets) - set(known)
    if unknown and "table8" not in args.tables:
        raise MinibertError(f"only Table 8 runs on {min(unknown)}: choose among {', '.join(known)}")
    for name in args.tables:
        if name in descriptions.TITLES:
            rows = descriptions.describe(name, args.datasets, args.scale)
            print(write_table(args.out / name, descriptions.TITLES[name], rows))
        else:
            _reproduce(name, args)


def _reproduce(name: str, args: argparse.Namespace) -> None:
    if len(args.tables) == 1:
        _check_titles(name, [*args.runs, args.against])
    tables = {name: TABLES[name]}
    if name == "table8":
        for dataset in args.datasets:
            if dataset not in descriptions.BERT4TC:
                tables[f"table8-{Path(dataset).name}"] = _forms_table(dataset, args.scale)
    reproductions = [Reproduction(table_name, table, args) for table_name, table in tables.items()]
    asked_for = [reproduction for reproduction in reproductions if reproduction.lines]
    if not asked_for:
        say(f"{name} has no such cells")
    with warnings.catch_warnings():
        if args.scale == "quick":  # A tiny model on a sample cuts texts and misses labels in most cells.
            warnings.simplefilter("ignore", MinibertWarning)
        for reproduction in asked_for:
            reproduction.run()


def _check_titles(name: str, wanted: list[str | None]) -> None:
    titles = dict.fromkeys(line.title for line in TABLES[name].lines)
    for title in wanted:
        if title and title not in titles:
            raise MinibertError(f"{name} has no line {title!r}: choose among {', '.join(titles)}")


def _forms_table(name: str, scale: str) -> Table:
    data = samples.dataset(name)
    train = samples.sample(Cell(name, scale=scale), "train")
    return forms_table(name, len(train.texts), data.multi_label, records.digest([data.train, data.dev, data.test]))


def _read_own_file(args: argparse.Namespace) -> str:
    """Returns the name that the file goes by. Records know it by that and by its rows, wherever it lies."""
    path = Path(args.data).expanduser()
    data = load_dataset(path, multi_label=args.multi_label, **args.reading)
    if not isinstance(data.train.texts[0], str):
        raise MinibertError(
            f"{path} holds pairs, which leave no room for an auxiliary sentence: name one --text-column"
        )
    name = path.resolve().name
    if "." not in name:  # It could pass for a named dataset.
        name = f"./{name}"
    samples.own_files[name] = data
    return name


if __name__ == "__main__":
    sys.exit(main())
