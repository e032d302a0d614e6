"""One table at one scale: run its part of a plan, and write the table after each run."""

from pathlib import Path

from ..papers.cells import Line, Table
from ..report import charts, comparisons, markdown, tables
from ..report.outcomes import Outcome, recorded
from . import records, runs, samples
from .plan import Planned
from .request import Request
from .speaking import say


class Reproduction:
    def __init__(self, name: str, table: Table, scale: str, request: Request) -> None:
        self.name = name
        self.table = table
        self.scale = scale
        self.request = request
        self.args = request.args

    @property
    def stem(self) -> Path:
        """The table's files, without their endings."""
        name = self.name.replace(".", "-")
        if self.scale != "paper":
            name += f"-{self.scale}"
        return Path(self.args.out, name)

    def run(self, left: list[Planned]) -> None:
        own = [planned for planned in left if planned.run.table == self.name]
        for number, planned in enumerate(own, 1):
            self.write()
            say(f"[{number}/{len(own)}] {planned.title}")
            record = runs.run(planned.run.cell, self.name, self.request.work, self.args.device)
            records.append(self.args.records, record)
        print(self.write())
        say(f"written to {self.stem}.md, .csv and .svg")

    def outcomes(self) -> list[Outcome]:
        """An outcome for all that was ever run of this table at this scale, and an empty one for each other line."""
        done = records.read(self.args.records)

        def has_todays_rows(line: Line, record: records.Record) -> bool:
            """A run on a subset does not count once the whole dataset is there."""
            if not self.request.can_run(line):
                return True
            return samples.extent(line.cell.at(self.scale, 0)).items() <= record.items()

        shown = []
        by_line = recorded(self.table.lines, done, self.scale, has_todays_rows)
        for line, outcomes in zip(self.table.lines, by_line, strict=True):
            missing = samples.datasets_of(line.cell) & self.request.missing
            why_not = f"no {min(missing)} data" if missing else ""
            shown += outcomes or [Outcome(line, [], why_not)]
        return shown

    def write(self) -> str:
        """Writes the table's files, and returns its Markdown."""
        outcomes = self.outcomes()
        title = tables.titled(self.table.title, self.scale)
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
        compared = comparisons.of_table(self.name, outcomes, against)
        if compared:
            markdown.write_csv(path, compared)
            return ["## Differences", markdown.table(compared), comparisons.LEGEND]
        if against:
            return [f"No run can be compared with {against} yet: both need the same seed and epochs."]
        return []
