"""The flags that the experiments' commands have in common."""

import argparse
from collections.abc import Callable, Collection, Sequence
from pathlib import Path


def words(text: str) -> list[str]:
    """A list with commas or spaces between its items, as `make` passes it on."""
    return text.replace(",", " ").split()


def integers(text: str) -> list[int]:
    return [int(word) for word in words(text)]


def some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    """The type of a flag that takes a list of one or more of the choices."""

    def read(text: str) -> list[str]:
        chosen = words(text)
        for word in chosen or [text]:
            if word not in choices:
                raise argparse.ArgumentTypeError(f"there is no {word!r}: choose among {', '.join(choices)}")
        return chosen

    return read


def parse_with_output(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None, folder: str, records: str | None = None
) -> argparse.Namespace:
    """Parses the parser's flags and --out; and --records too, if the command keeps a file of that name."""
    parser.add_argument("--out", type=Path, default=Path(folder), help=f"for all that is written; default: {folder}")
    if records:
        parser.add_argument("--records", type=Path, help=f"default: {records} in that folder")
    args = parser.parse_args(argv)
    if records and not args.records:
        args.records = args.out / records
    return args


def parse_timing(parser: argparse.ArgumentParser, rounds: int | None) -> argparse.Namespace:
    """Parses the parser's flags, and those of every benchmark that is timed in rounds. None leaves them to the task."""
    usual = rounds or "from 5 to 12, by the task"
    parser.add_argument("--rounds", type=int, default=rounds, help=f"by default {usual}")
    parser.add_argument("--records", type=Path, help="the folder of the records; by default --out")
    args = parse_with_output(parser, None, "runs/benchmark")
    if args.rounds is not None and args.rounds < 2:
        parser.error("an interval needs at least 2 rounds")
    return args
