"""`make reproduce-table8` and its kin: plan a table's cells, run those not done, and report after each."""

import argparse
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from minibert import MinibertError, MinibertWarning

from ..papers import TABLES
from ..papers.cells import Cell, Line
from ..report import descriptions, plots, tables
from ..report.tables import Outcome
from . import estimate, records, runs, samples


class Reproduction:
    def __init__(self, name: str, args: argparse.Namespace) -> None:
        self.name, self.args, self.table = name, args, TABLES[name]
        self.lines = [
            line
            for line in self.table.lines
            if (not args.datasets or line.cell.dataset in args.datasets) and (not args.runs or line.title in args.runs)
        ]
        self.missing: dict[str, str] = {}  # dataset: why
        for dataset in sorted({dataset for line in self.lines for dataset in samples.datasets_of(line.cell)}):
            try:
                samples.dataset(dataset)
            except MinibertError as error:
                self.missing[dataset] = str(error)
                say(f"{dataset} is missing, so its cells are not run: {error}")

    def cells(self, line: Line) -> list[Cell]:
        args = self.args
        return [line.cell.at(args.scale, seed, args.model, args.epochs, args.vectors) for seed in args.seeds]

    def outcome(self, line: Line, done: list[records.Record]) -> Outcome:
        missing = sorted(samples.datasets_of(line.cell) & self.missing.keys())
        found = [self.record(cell, done) for cell in self.cells(line)]
        return Outcome(line, [record for record in found if record], f"no {missing[0]} data" if missing else "")

    def record(self, cell: Cell, done: list[records.Record]) -> records.Record | None:
        if samples.datasets_of(cell) & self.missing.keys():
            return records.find(done, cell)
        # A run on a subset does not count once the whole dataset is there.
        return records.find(done, cell, **samples.row_counts(cell), subset=samples.is_subset(cell))

    def plan(self) -> list[tuple[float, str, Cell]]:
        """The cells that are left, cheapest first: (seconds, title, cell)."""
        done, device = records.read(self.args.records), self.args.device
        left: list[tuple[float, str, Cell]] = []
        corpora: list[Cell] = []
        for line in self.lines:
            for cell in [] if samples.datasets_of(line.cell) & self.missing.keys() else self.cells(line):
                if self.record(cell, done) or any(cell == other for _, _, other in left):
                    continue
                seconds = estimate.seconds(cell, device)
                if cell.corpus and cell.corpus not in corpora:  # it is post-trained once, for all its cells
                    corpora.append(cell.corpus)
                    seconds += estimate.seconds(cell.corpus, device)
                left.append((seconds, f"{cell.dataset} {line.title}, {cell.model}, seed {cell.seed}", cell))
        return sorted(left, key=lambda planned: planned[0])

    def write(self) -> str:
        done = records.read(self.args.records)
        outcomes = [self.outcome(line, done) for line in self.lines]
        stem, title = output(self.name, self.table.title, self.args)
        (plots.curves if self.name == "docbert-figure2" else plots.dots)(outcomes, title, stem.with_suffix(".svg"))
        return tables.write(stem, title, tables.rows(outcomes), self.table.quoted, tables.LEGEND)

    def run(self) -> None:
        say(f"{self.table.title}: timing a few steps on this machine")
        plan = self.plan()
        for seconds, title, _ in plan:
            say(f"{estimate.duration(seconds):>10}  {title}")
        say(f"{len(plan)} run(s) to do, in about {estimate.duration(sum(seconds for seconds, _, _ in plan))}.")
        if plan and self.args.scale == "paper":
            say("SCALE=quick takes minutes, with BERT tiny on a sample, and DATASETS= narrows the table.")
            say("You can stop at any time: the same command goes on from there.")
        if self.args.plan:
            return
        for number, (_, title, cell) in enumerate(plan, 1):
            self.write()
            say(f"[{number}/{len(plan)}] {title}")
            records.append(self.args.records, runs.run(cell, self.name, self.args.out / "work", self.args.device))
        print(self.write())


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def output(name: str, title: str, args: argparse.Namespace) -> tuple[Path, str]:
    if args.scale == "quick":
        return args.out / f"{name}-quick", f"{title} (quick: {args.model or 'BERT tiny'} on a sample)"
    return args.out / name, f"{title} ({args.model})" if args.model else title


def parse(argv: list[str] | None) -> argparse.Namespace:
    def words(text: str) -> list[str]:
        return text.replace(",", " ").split()

    parser = argparse.ArgumentParser(prog="python -m experiments.runner.reproduce", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=[*descriptions.TITLES, *TABLES])
    parser.add_argument("--scale", choices=("paper", "quick"), default="paper")
    parser.add_argument("--datasets", type=words, help="only these")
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
    known = [*descriptions.BERT4TC, *descriptions.DOCBERT, "scaledata"]
    if args.vectors and not Path(args.vectors).is_file():
        parser.error(f"{args.vectors} is not a file")
    if unknown := set(args.datasets or ()) - set(known):
        parser.error(f"no dataset {min(unknown)!r}: choose among {', '.join(known)}")
    return args


def main(argv: list[str] | None = None) -> int:
    args = parse(argv)
    return exit_status(_reproduce_tables, args)


def _reproduce_tables(args: argparse.Namespace) -> None:
    for name in args.tables:
        if name in descriptions.TITLES:
            rows = descriptions.describe(name, args.datasets, args.scale)
            print(tables.write(args.out / name, descriptions.TITLES[name], rows, []))
            continue
        reproduction = Reproduction(name, args)
        with warnings.catch_warnings():
            if args.scale == "quick":  # a tiny model on a sample cuts texts and misses labels in most cells
                warnings.simplefilter("ignore", MinibertWarning)
            reproduction.run() if reproduction.lines else say(f"{name} has no such cells")


def exit_status(work: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> int:
    """Do a command's work in `args.out`, with one line for each warning, for an error, and for Ctrl-C."""
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            work(args)
    except (MinibertError, OSError) as error:
        say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        say("stopped: the same command goes on from here")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
