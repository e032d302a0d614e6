"""One table: plan its cells, run those not done, and write it after each."""

import argparse
from pathlib import Path
from typing import NamedTuple

from minibert import MinibertError

from ..papers.cells import Cell, Line, Table
from ..papers.scales import SCALES
from ..report import comparisons, plots, tables
from ..report.markdown import table as markdown
from ..report.outcomes import Outcome, recorded
from . import estimate, records, runs, samples
from .estimate import duration
from .speaking import say

LONG = 1800  # seconds, from which the cheaper choices are listed


class Planned(NamedTuple):
    seconds: float
    title: str
    cell: Cell


class Reproduction:
    def __init__(self, name: str, table: Table, args: argparse.Namespace) -> None:
        self.name, self.table, self.args = name, table, args
        self.stem = Path(args.out, name.replace(".", "-") + f"-{args.scale}" * (args.scale != "paper"))
        self.work = Path(args.out, "work")
        self.lines = [
            line
            for line in table.lines
            if (not args.datasets or line.cell.dataset in args.datasets) and (not args.runs or line.title in args.runs)
        ]
        self.missing: set[str] = set()
        for dataset in sorted({dataset for line in self.lines for dataset in samples.datasets_of(line.cell)}):
            try:
                samples.dataset(dataset)
            except MinibertError as error:
                self.missing.add(dataset)
                say(f"{dataset} is missing, so its cells are not run: {error}")
        self.runnable = [line for line in self.lines if not samples.datasets_of(line.cell) & self.missing]

    def run(self) -> None:
        say(f"{self.table.title}: timing a few steps on this machine")
        plan = self.plan(self.args.scale, self.args.model, self.args.epochs)
        for seconds, title, cell in plan:
            is_begun = runs.folder_of(cell, self.work).exists()
            say(f"{duration(seconds):>10}  {title}" + " (begun, so less is left)" * is_begun)
        say(f"{len(plan)} run(s) to do, in about {duration(_total(plan))}.")
        if _total(plan) > LONG:
            self.offer_cheaper(plan)
        if self.args.plan:
            return
        for number, (_, title, cell) in enumerate(plan, 1):
            self.write()
            say(f"[{number}/{len(plan)}] {title}")
            records.append(self.args.records, runs.run(cell, self.name, self.work, self.args.device))
        print(self.write())
        say(f"written to {self.stem}.md, .csv and .svg")

    def plan(self, scale: str, model: str | None = None, epochs: int | None = None) -> list[Planned]:
        """The cells that are left, cheapest first."""
        done, args = records.read(self.args.records), self.args
        left: list[Planned] = []
        corpora: list[Cell] = []
        for line in self.runnable:
            for cell in (line.cell.at(scale, seed, model, epochs, args.vectors) for seed in args.seeds):
                if records.find(done, cell, **samples.extent(cell)) or any(cell == each.cell for each in left):
                    continue
                seconds = estimate.seconds(cell, args.device)
                if cell.corpus and cell.corpus not in corpora:  # it is post-trained once, for all its cells
                    corpora.append(cell.corpus)
                    seconds += estimate.seconds(cell.corpus, args.device)
                left.append(Planned(seconds, f"{cell.dataset} {line.title}, {cell.model}, seed {cell.seed}", cell))
        return sorted(left, key=lambda planned: planned.seconds)

    def offer_cheaper(self, plan: list[Planned]) -> None:
        uses = {"small": "enough to compare the lines", "quick": "only shows that each cell works"}
        choices = {}
        for name in list(SCALES)[["paper", *SCALES].index(self.args.scale) :]:
            try:
                choices[f"SCALE={name}: {SCALES[name].about} on samples; {uses[name]}"] = _total(self.plan(name))
            except MinibertError as error:  # its model cannot be had
                say(f"SCALE={name} is cheaper, but could not be timed: {error}")
        datasets = {each.cell.dataset for each in plan}
        costs = {name: _total([each for each in plan if each.cell.dataset == name]) for name in datasets}
        if len(costs) > 1:
            cheapest = min(costs, key=costs.__getitem__)
            choices[f"DATASETS={cheapest}: the cheapest dataset alone"] = costs[cheapest]
        say("Cheaper, on this machine:" if choices else "Fewer RUNS, SEEDS or EPOCHS cost less.")
        for choice, seconds in choices.items():
            say(f"{duration(seconds):>10}  {choice}")
        say("You can stop at any time with Ctrl-C: the same command goes on from there.")

    def outcomes(self) -> list[Outcome]:
        """All that was ever run of this table at this scale, and the lines that were asked for now."""

        def counts(line: Line, record: records.Record) -> bool:
            """A run on a subset does not count once the whole dataset is there."""
            cell = line.cell.at(self.args.scale, 0)
            return line not in self.runnable or samples.extent(cell).items() <= record.items()

        shown = []
        found = recorded(self.table.lines, records.read(self.args.records), self.args.scale, counts)
        for line, outcomes in zip(self.table.lines, found, strict=True):
            missing = sorted(samples.datasets_of(line.cell) & self.missing)
            shown += outcomes or [Outcome(line, [], f"no {missing[0]} data" if missing else "")]
        return shown

    def write(self) -> str:
        outcomes, scale = self.outcomes(), self.args.scale
        title, path = tables.titled(self.table.title, scale), self.stem
        (plots.curves if self.name == "docbert-figure2" else plots.dots)(outcomes, title, path.with_suffix(".svg"))
        after = [tables.LEGEND]
        (differences := path.with_name(f"{path.name}-differences.csv")).unlink(missing_ok=True)
        if not self.name.startswith("docbert") and (compared := comparisons.rows(outcomes, self.args.against)):
            tables.write_csv(differences, compared)
            after += ["## Differences", markdown(compared), comparisons.LEGEND]
        elif self.args.against:
            after += [f"No run can be compared with {self.args.against} yet: both need the same seed and epochs."]
        after += [markdown(self.table.quoted)] if self.table.quoted else []
        return tables.write(path, title, tables.rows(outcomes), *after)


def _total(plan: list[Planned]) -> float:
    return sum(each.seconds for each in plan)
