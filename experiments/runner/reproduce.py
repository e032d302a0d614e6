"""`make reproduce-table8` and its kin: the arguments, and the tables that they ask for."""

import argparse
import sys
import textwrap
import warnings
from pathlib import Path

from minibert import MinibertError, MinibertWarning, load_dataset

from ..papers import TABLES
from ..papers.scales import LARGEST_FIRST
from ..report import descriptions, markdown, recorded, tables
from . import samples
from .arguments import integers, parse_with_output, words
from .plan import make_plan, show_plan
from .reproduction import Reproduction
from .request import Request
from .scale_choice import choose_plan
from .speaking import exit_status, say

# The flags that say how to read a user's file.
COLUMN_FLAGS = ("text_column", "label_column", "columns")
FORMAT_FLAGS = ("format", "separator", "quote", "encoding")


def main(argv: list[str] | None = None) -> int:
    return exit_status(_reproduce_tables, parse(argv))


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m experiments.runner.reproduce", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=[*descriptions.TITLES, *TABLES])
    parser.add_argument("--scale", choices=LARGEST_FIRST, help="default: the largest that ends in about four hours")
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
    _check_datasets(args)
    _check_titles(args)
    request = Request(args)
    asked_for = request.tables("paper")
    if not asked_for:
        _describe_datasets(args, args.scale or "paper")
        if TABLES.keys() & set(args.tables):
            say("no table has such cells")
        return

    for name in asked_for:
        _show_recorded(name, request)
    request.load_datasets()
    say("Timing a few steps on this machine")
    plan = make_plan(request, args.scale) if args.scale else choose_plan(request)
    show_plan(request, plan)
    if args.plan:
        return

    _describe_datasets(args, plan.scale)
    with warnings.catch_warnings():
        if plan.scale == "quick":  # A tiny model on a sample cuts texts and misses labels in most cells.
            warnings.simplefilter("ignore", MinibertWarning)
        for name, table in request.tables(plan.scale).items():
            Reproduction(name, table, plan.scale, request).run(plan.left)


def _check_datasets(args: argparse.Namespace) -> None:
    known = [*descriptions.BERT4TC, *descriptions.DOCBERT, "scaledata"]
    unknown = set(args.datasets) - set(known)
    if unknown and "table8" not in args.tables:
        raise MinibertError(f"only Table 8 runs on {min(unknown)}: choose among {', '.join(known)}")


def _check_titles(args: argparse.Namespace) -> None:
    """Of several tables, each may lack a line that another has."""
    name = args.tables[0]
    if len(args.tables) > 1 or name not in TABLES:
        return
    titles = dict.fromkeys(line.title for line in TABLES[name].lines)
    for title in [*args.runs, args.against]:
        if title and title not in titles:
            raise MinibertError(f"{name} has no line {title!r}: choose among {', '.join(titles)}")


def _describe_datasets(args: argparse.Namespace, scale: str) -> None:
    """Prints those of the tables that train nothing."""
    for name in args.tables:
        if name in descriptions.TITLES:
            rows = descriptions.describe(name, args.datasets, scale)
            print(markdown.write_table(args.out / name, descriptions.TITLES[name], rows))


def _show_recorded(name: str, request: Request) -> None:
    """The project's own figures for the lines that are asked for. They are no result of this command."""
    if name not in TABLES:
        return
    outcomes = [outcome for outcome in recorded.outcomes(name) if request.asks_for(outcome.line)]
    if not any(outcome.records for outcome in outcomes):
        return
    heading = f"# {TABLES[name].title}\nThe project's own recorded runs, beside the paper's. These are not yours."
    table = markdown.table(tables.brief_rows(outcomes))
    print(heading, table, textwrap.fill(tables.BRIEF_LEGEND, 100), sep="\n\n", end="\n\n", file=sys.stderr)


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
