"""What the records hold for each line of a table."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from minibert.evaluation import wilson_interval

from ..papers.cells import Cell, Line
from ..runner.records import Record, find


@dataclass(frozen=True)
class Outcome:
    line: Line
    records: list[Record]  # one for each seed that was run
    why_not: str = ""  # why none was

    @property
    def metric(self) -> str:
        if self.line.cell.is_post_training:
            return "mlm_loss_after"
        return "micro_f1" if self.line.cell.options.get("multi_label") else "accuracy"

    def mean(self, name: str) -> float | None:
        values = [record[name] for record in self.records if name in record]
        return statistics.fmean(values) if values else None

    def interval(self, score: float) -> tuple[float, float]:
        """The 95% interval of a score on this outcome's test split."""
        rows = self.records[0]["rows"]
        return wilson_interval(score * rows, rows)

    @property
    def seeds_at_chance(self) -> int:
        """How many seeds are not shown to beat the best constant answer, which is the test rows' commonest label."""
        if self.line.cell.is_post_training:
            return 0
        count = 0
        for record in self.records:
            low, _ = self.interval(record[self.metric])
            if low <= record.get("majority_baseline", 0) + 1e-9:
                count += 1
        return count

    @property
    def note(self) -> str:
        """Whatever a reader must know before comparing this outcome with the paper."""
        if not self.records:
            return f"not run: {self.why_not}" if self.why_not else "not run"
        notes = _departures(self.records[0], self.line.cell)
        if self.seeds_at_chance and len(self.records) > 1:
            notes.insert(0, f"AT CHANCE with {self.seeds_at_chance} of {len(self.records)} seeds")
        elif self.seeds_at_chance:
            notes.insert(0, "AT CHANCE")
        return "; ".join(notes)


def _departures(record: Record, cell: Cell) -> list[str]:
    """How a run differs from the paper's cell."""
    settings = record["settings"]
    notes = []
    if record["model"] != cell.model:
        notes.append(record["model"].removeprefix("sentence-transformers/"))
    if settings.get("vectors", "") != cell.vectors:
        notes.append(f"vectors from {settings['vectors']}")
    if record["scale"] != "paper" or record["subset"]:
        notes.append(f"{record['train_rows']:,} training rows")
    if record["subset"]:
        notes.append("subset")
    if settings.get("epochs") != cell.options.get("epochs"):
        notes.append(_counted(settings["epochs"], "epoch"))
    if settings.get("max_length") != cell.options.get("max_length"):
        notes.append(f"length {settings['max_length']}")
    if settings.get("negatives"):
        notes.append(f"{_counted(settings['negatives'], 'wrong label')} to a text")
    if record.get("excluded"):
        notes.append(f"{record['excluded']:,} documents left out of the corpus")
    return notes


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def recorded(
    lines: list[Line], done: list[Record], scale: str, accepts: Callable[[Line, Record], bool] = lambda *_: True
) -> list[list[Outcome]]:
    """For each line, an outcome for every model and number of epochs that it was run with; its own recipe's first."""
    own_cells = [line.cell.at(scale, 0) for line in lines]
    by_line = []
    for line, own_cell in zip(lines, own_cells, strict=True):
        candidates = [record for record in done if record["scale"] == scale and record["dataset"] == own_cell.dataset]
        candidates = [record for record in candidates if accepts(line, record)]
        cells = [own_cell]
        for model, epochs, vectors in _variants(candidates):
            cell = line.cell.at(scale, 0, model, epochs, vectors)
            if cell not in cells + own_cells:  # BERT-base's run is no outcome of the line for BERT-large.
                cells.append(cell)
        outcomes = [Outcome(line, _one_per_seed(candidates, cell)) for cell in cells]
        by_line.append([outcome for outcome in outcomes if outcome.records])
    return by_line


def _variants(records: list[Record]) -> list[tuple[str, int | None, str | None]]:
    """Each (model, epochs, vectors) that was run, the most epochs first."""
    variants = set()
    for record in records:
        variants.add((record["model"], record["settings"].get("epochs"), record["settings"].get("vectors")))
    return sorted(variants, key=lambda variant: (-(variant[1] or 0), str(variant)))


def _one_per_seed(records: list[Record], cell: Cell) -> list[Record]:
    """The cell's newest record for each seed. Seeds that ran on a subset are not averaged with those that had more."""
    seeds = sorted({record["seed"] for record in records})
    newest = list(filter(None, (find(records, cell, seed=seed) for seed in seeds)))
    most_rows = max((record["train_rows"] for record in newest), default=0)
    return [record for record in newest if record["train_rows"] == most_rows]


def by_dataset(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.line.cell.dataset, []).append(outcome)
    return groups
