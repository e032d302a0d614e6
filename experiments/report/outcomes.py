"""What the records hold for each line of a table."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..papers.cells import Line
from ..runner.records import Record, find
from .intervals import wilson


@dataclass(frozen=True)
class Outcome:
    line: Line
    records: list[Record]  # one per seed that was run
    why_not: str = ""

    @property
    def metric(self) -> str:
        cell = self.line.cell
        return (
            "mlm_loss_after" if cell.is_post_training else "micro_f1" if cell.options.get("multi_label") else "accuracy"
        )

    def mean(self, name: str) -> float | None:
        found = [each[name] for each in self.records if name in each]
        return statistics.fmean(found) if found else None

    @property
    def at_chance(self) -> int:
        """The number of seeds that are not shown to beat always giving the commonest label."""
        scored = [] if self.line.cell.is_post_training else self.records
        return sum(
            wilson(each[self.metric], each["rows"])[0] <= each.get("majority_baseline", 0) + 1e-9 for each in scored
        )

    @property
    def note(self) -> str:
        if not self.records:
            return f"not run{': ' if self.why_not else ''}{self.why_not}"
        first, seeds, cell = self.records[0], len(self.records), self.line.cell
        notes = ["AT CHANCE" + f" with {self.at_chance} of {seeds} seeds" * (seeds > 1)] if self.at_chance else []
        notes += [first["model"].removeprefix("sentence-transformers/")] if first["model"] != cell.model else []
        if (vectors := first["settings"].get("vectors", "")) != cell.vectors:
            notes.append(f"vectors from {vectors}")
        notes += [f"{first['train_rows']:,} training rows"] if first["scale"] != "paper" or first["subset"] else []
        notes += ["subset"] if first["subset"] else []
        if (epochs := first["settings"].get("epochs")) != cell.options.get("epochs"):
            notes.append(f"{epochs} epoch{'s' * (epochs > 1)}")
        if (length := first["settings"].get("max_length")) != cell.options.get("max_length"):
            notes.append(f"length {length}")
        if negatives := first["settings"].get("negatives"):
            notes.append(f"{negatives} wrong label{'s' * (negatives > 1)} to a text")
        notes += [f"{first['excluded']:,} documents left out of the corpus"] if first.get("excluded") else []
        return "; ".join(notes)


def recorded(
    lines: list[Line], done: list[Record], scale: str, counts: Callable[[Line, Record], bool] = lambda *_: True
) -> list[list[Outcome]]:
    """For each line, an outcome for every model and number of epochs that it was run with; its own recipe's first."""
    done = [record for record in done if record["scale"] == scale]
    own_cells = [line.cell.at(scale, 0) for line in lines]

    def outcomes(line: Line) -> list[Outcome]:
        mine = [each for each in done if each["dataset"] == line.cell.dataset and counts(line, each)]
        cells = [line.cell.at(scale, 0)]
        for model, epochs, vectors in sorted({_variant(each) for each in mine}, key=lambda v: (-(v[1] or 0), str(v))):
            cell = line.cell.at(scale, 0, model, epochs, vectors)
            if cell not in cells + own_cells:  # BERT-base's run is no outcome of the line for BERT-large
                cells.append(cell)
        seeds = sorted({each["seed"] for each in mine})
        found = [[record for seed in seeds if (record := find(mine, cell, seed=seed))] for cell in cells]
        return [Outcome(line, _on_the_most_rows(records)) for records in found if records]

    return list(map(outcomes, lines))


def by_dataset(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.line.cell.dataset, []).append(outcome)
    return groups


def _variant(record: Record) -> tuple[Any, ...]:
    return record["model"], record["settings"].get("epochs"), record["settings"].get("vectors")


def _on_the_most_rows(records: list[Record]) -> list[Record]:
    """Seeds that were run on a subset are not averaged with those that had more."""
    most = max(each["train_rows"] for each in records)
    return [each for each in records if each["train_rows"] == most]
