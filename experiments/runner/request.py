"""What one command asks for: its tables, their lines, and the datasets that these need."""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from minibert import MinibertError

from ..papers import TABLES
from ..papers.bert4tc import forms_table
from ..papers.cells import Cell, Line, Table
from ..report import descriptions
from . import records, samples
from .speaking import say


class Run(NamedTuple):
    table: str  # its name
    title: str  # of its line
    cell: Cell


class Request:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.work = Path(args.out, "work")  # for the runs that are under way
        self.missing: set[str] = set()  # the datasets that cannot be had

    def tables(self, scale: str) -> dict[str, Table]:
        """The tables that have a line that is asked for. A dataset that Table 8 lacks has a table of its own."""
        tables = {name: TABLES[name] for name in self.args.tables if name in TABLES}
        if "table8" in tables:
            for dataset in self.args.datasets:
                if dataset not in descriptions.BERT4TC:
                    tables[f"table8-{Path(dataset).name}"] = _forms_table(dataset, scale)
        return {name: table for name, table in tables.items() if any(map(self.asks_for, table.lines))}

    def asks_for(self, line: Line) -> bool:
        if self.args.datasets and line.cell.dataset not in self.args.datasets:
            return False
        return not self.args.runs or line.title in self.args.runs

    def can_run(self, line: Line) -> bool:
        return self.asks_for(line) and self.missing.isdisjoint(samples.datasets_of(line.cell))

    def load_datasets(self) -> None:
        needed = {name for run in self.runs("paper") for name in samples.datasets_of(run.cell)}
        for name in sorted(needed):
            try:
                samples.dataset(name)
            except MinibertError as error:
                self.missing.add(name)
                say(f"{name} is missing, so its cells are not run: {error}")

    def runs(self, scale: str) -> Iterator[Run]:
        """Each seed of each line that can be run, whether or not it is done."""
        args = self.args
        for name, table in self.tables(scale).items():
            for line, seed in itertools.product(filter(self.can_run, table.lines), args.seeds):
                yield Run(name, line.title, line.cell.at(scale, seed, args.model, args.epochs, args.vectors))


def _forms_table(name: str, scale: str) -> Table:
    data = samples.dataset(name)
    train = samples.sample(Cell(name, scale=scale), "train")
    return forms_table(name, len(train.texts), data.multi_label, records.digest([data.train, data.dev, data.test]))
