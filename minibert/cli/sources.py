"""What DATA names: a user's file, or one of the datasets."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from ..data.columns import Columns
from ..data.datasets import DATASETS, Dataset, load_dataset
from ..data.tables import READERS, Row, Split, read_labelled, read_rows
from ..errors import MinibertError, warn


def file_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading files").add_argument
    add("--text-column", metavar="NAME", help="default: a usual name, such as text, sentence or review")
    add("--label-column", metavar="NAME", help="default: a usual name, such as label, class or category")
    add("--pair-column", metavar="NAME", help="a second text in each row")
    add("--columns", metavar="A,B", help="the names of all the columns, for a file with no header")
    add("--format", choices=READERS, help="default: by the file's name")
    add("--encoding", default="utf-8", help="default: utf-8")


def dataset(name: str, args: Namespace) -> Dataset | None:
    """A folder does not hide a dataset of its name, since `--out trec` makes one. Write ./trec for the folder."""
    if name in DATASETS and not Path(name).is_file():
        found = load_dataset(name, quiet=args.quiet)
        if found.is_subset:
            warn(f"this copy of {name} is a subset, so its scores cannot be compared with published ones")
        return found
    if name != "-" and not Path(name).exists():
        hint = "; a text goes after --text" if "text" in args else ""
        raise MinibertError(f"{name} is not a file, nor one of the datasets {', '.join(DATASETS)}{hint}")
    return None


def labelled(name: str, args: Namespace, multi_label: bool, split: str = "test") -> Split:
    if found := dataset(name, args):
        return getattr(found, split)
    return read_labelled(name, _columns(args, labelled=True), args.encoding, args.format, multi_label)


def rows(name: str, args: Namespace, *splits: str) -> Iterator[Row]:
    if found := dataset(name, args):
        return (Row(0, text, None, None) for split in splits for text in getattr(found, split).texts)
    return read_rows(name, _columns(args, labelled=False), args.encoding, args.format)


def _columns(args: Namespace, labelled: bool) -> Columns:
    names = tuple(args.columns.split(",")) if args.columns else ()
    return Columns(args.text_column, args.label_column, args.pair_column, vars(args).get("id_column"), names, labelled)
