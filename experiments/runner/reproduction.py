"""One table: plan its cells, run those that are not done, and write the table after each."""

import argparse
import itertools
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from minibert import MinibertError

from ..papers.cells import Cell, Line, Table
from ..papers.scales import SCALES
from ..report import charts, comparisons, markdown, tables
from ..report.markdown import duration
from ..report.outcomes import Outcome, recorded
from . import estimate, records, runs, samples
from .speaking import say

LONG_PLAN_SECONDS = 1800  # A plan that takes longer comes with cheaper choices.


class Planned(NamedTuple):
    seconds: float
    title: str
    cell: Cell


class Reproduction:
    def __init__(self, name: str, table: Table, args: argparse.Namespace) -> None:
        self.name = name
        self.table = table
        self.args = args
        self.work = Path(args.out, "work")
        self.lines = [line for line in table.lines if self._is_asked_for(line)]
        self.missing: set[str] = set()  # the datasets that cannot be had

    def _is_asked_for(self, line: Line) -> bool:
        if self.args.datasets and line.cell.dataset not in self.args.datasets:
            return False
        return not self.args.runs or line.title in self.args.runs

    @property
    def runnable(self) -> list[Line]:
        return [line for line in self.lines if self.missing.isdisjoint(samples.datasets_of(line.cell))]

    @property
    def stem(self) -> Path:
        """The table's files, without their endings."""
        name = self.name.replace(".", "-")
        if self.args.scale != "paper":
            name += f"-{self.args.scale}"
        return Path(self.args.out, name)

    def run(self) -> None:
        self.load_datasets()
        say(f"{self.table.title}: timing a few steps on this machine")
        plan = self.plan(self.args.scale, self.args.model, self.args.epochs)
        self.show(plan)
        if self.args.plan:
            return
        for number, planned in enumerate(plan, 1):
            self.write()
            say(f"[{number}/{len(plan)}] {planned.title}")
            records.append(self.args.records, runs.run(planned.cell, self.name, self.work, self.args.device))
        print(self.write())
        say(f"written to {self.stem}.md, .csv and .svg")

    def load_datasets(self) -> None:
        needed = {name for line in self.lines for name in samples.datasets_of(line.cell)}
        for name in sorted(needed):
            try:
                samples.dataset(name)
            except MinibertError as error:
                self.missing.add(name)
                say(f"{name} is missing, so its cells are not run: {error}")

    def plan(self, scale: str, model: str | None = None, epochs: int | None = None) -> list[Planned]:
        """The cells that are left, cheapest first."""
        done = records.read(self.args.records)
        plan: list[Planned] = []
        for line, seed in itertools.product(self.runnable, self.args.seeds):
            cell = line.cell.at(scale, seed, model, epochs, self.args.vectors)
            earlier = [planned.cell for planned in plan]
            if cell in earlier or records.find(done, cell, **samples.extent(cell)):
                continue
            seconds = estimate.seconds(cell, self.args.device)
            # A corpus is post-trained once, for all the cells that start from it.
            if cell.corpus and all(other.corpus != cell.corpus for other in earlier):
                seconds += estimate.seconds(cell.corpus, self.args.device)
            plan.append(Planned(seconds, f"{cell.dataset} {line.title}, {cell.model}, seed {seed}", cell))
        return sorted(plan, key=lambda planned: planned.seconds)

    def show(self, plan: list[Planned]) -> None:
        for seconds, title, cell in plan:
            if runs.folder_of(cell, self.work).exists():
                title += " (begun, so less is left)"
            say(f"{duration(seconds):>10}  {title}")
        say(f"{len(plan)} run(s) to do, in about {duration(_total(plan))}.")
        if _total(plan) <= LONG_PLAN_SECONDS:
            return
        choices = self._smaller_scales() | _cheapest_dataset(plan)
        say("Cheaper, on this machine:" if choices else "Fewer RUNS, SEEDS or EPOCHS cost less.")
        for choice, seconds in choices.items():
            say(f"{duration(seconds):>10}  {choice}")
        say("You can stop at any time with Ctrl-C: the same command goes on from there.")

    def _smaller_scales(self) -> dict[str, float]:
        """The seconds that each would take, by its description."""
        largest_first = ["paper", *SCALES]
        choices = {}
        for name in largest_first[largest_first.index(self.args.scale) + 1 :]:
            scale = SCALES[name]
            try:
                choices[f"SCALE={name}: {scale.model_title} on samples; {scale.purpose}"] = _total(self.plan(name))
            except MinibertError as error:  # Its model cannot be had.
                say(f"SCALE={name} is cheaper, but could not be timed: {error}")
        return choices

    def outcomes(self) -> list[Outcome]:
        """An outcome for all that was ever run of this table at this scale, and an empty one for each other line."""
        done = records.read(self.args.records)
        runnable = self.runnable

        def has_todays_rows(line: Line, record: records.Record) -> bool:
            """A run on a subset does not count once the whole dataset is there."""
            if line not in runnable:
                return True
            return samples.extent(line.cell.at(self.args.scale, 0)).items() <= record.items()

        shown = []
        by_line = recorded(self.table.lines, done, self.args.scale, has_todays_rows)
        for line, outcomes in zip(self.table.lines, by_line, strict=True):
            missing = samples.datasets_of(line.cell) & self.missing
            why_not = f"no {min(missing)} data" if missing else ""
            shown += outcomes or [Outcome(line, [], why_not)]
        return shown

    def write(self) -> str:
        """Writes the table's files, and returns its Markdown."""
        outcomes = self.outcomes()
        title = tables.titled(self.table.title, self.args.scale)
        draw = charts.dev_curves if self.name == "docbert-figure2" else charts.dots
        draw(outcomes, title, self.stem.with_suffix(".svg"))
        sections = [tables.LEGEND, *self._write_differences(outcomes)]
        if self.table.quoted:
            sections.append(markdown.table(self.table.quoted))
        return markdown.write_table(self.stem, title, tables.rows(outcomes), *sections)

    def _write_differences(self, outcomes: list[Outcome]) -> list[str]:
        """Writes the paired tests as CSV, and returns their paragraphs of the Markdown."""
        path = Path(f"{self.stem}-differences.csv")
        path.unlink(missing_ok=True)
        against = self.args.against
        compared = [] if self.name.startswith("docbert") else comparisons.rows(outcomes, against)
        if compared:
            markdown.write_csv(path, compared)
            return ["## Differences", markdown.table(compared), comparisons.LEGEND]
        if against:
            return [f"No run can be compared with {against} yet: both need the same seed and epochs."]
        return []


def _cheapest_dataset(plan: list[Planned]) -> dict[str, float]:
    """Its seconds, by its description; or nothing, if the plan has only one dataset."""
    costs: dict[str, float] = defaultdict(float)
    for planned in plan:
        costs[planned.cell.dataset] += planned.seconds
    if len(costs) < 2:
        return {}
    cheapest = min(costs, key=lambda name: costs[name])
    return {f"DATASETS={cheapest}: the cheapest dataset alone": costs[cheapest]}


def _total(plan: list[Planned]) -> float:
    return sum(planned.seconds for planned in plan)
