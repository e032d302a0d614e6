"""The runs that are left of a request at one scale, and how long they will take."""

from collections import defaultdict
from typing import NamedTuple

from minibert import MinibertError

from ..papers.scales import LARGEST_FIRST, described
from ..report import descriptions
from ..report.markdown import duration
from . import estimate, records, runs, samples
from .request import Request, Run
from .speaking import say

LONG_PLAN_SECONDS = 1800  # A plan that takes longer comes with cheaper choices.


class Planned(NamedTuple):
    seconds: float
    run: Run

    @property
    def title(self) -> str:
        cell = self.run.cell
        extent = samples.extent(cell)
        title = f"{cell.dataset} {self.run.title}, {cell.model}, seed {cell.seed}, {extent['train_rows']:,} rows"
        return f"{title} (subset)" if extent["subset"] else title


class Plan(NamedTuple):
    scale: str
    left: list[Planned]  # cheapest first

    @property
    def seconds(self) -> float:
        return sum(planned.seconds for planned in self.left)


def make_plan(request: Request, scale: str) -> Plan:
    done = records.read(request.args.records)
    left: list[Planned] = []
    for run in request.runs(scale):
        cell = run.cell
        earlier = [planned.run.cell for planned in left]
        if cell in earlier or records.find(done, cell, **samples.extent(cell)):
            continue
        seconds = estimate.seconds(cell, request.args.device)
        # A corpus is post-trained once, for all the cells that start from it.
        if cell.corpus and all(other.corpus != cell.corpus for other in earlier):
            seconds += estimate.seconds(cell.corpus, request.args.device)
        left.append(Planned(seconds, run))
    return Plan(scale, sorted(left, key=lambda planned: planned.seconds))


def timed(seconds: float, what: str) -> str:
    return f"{duration(seconds):>10}  {what}"


def show_plan(request: Request, plan: Plan) -> None:
    for planned in plan.left:
        title = planned.title
        if runs.folder_of(planned.run.cell, request.work).exists():
            title += " (begun, so less is left)"
        say(timed(planned.seconds, title))
    datasets = {name for planned in plan.left for name in samples.datasets_of(planned.run.cell)}
    for name in sorted(datasets):
        if samples.dataset(name).is_subset:
            say(_about_subset(name))
    say(f"{len(plan.left)} run(s) to do at SCALE={plan.scale}, in about {duration(plan.seconds)}.")
    if plan.seconds <= LONG_PLAN_SECONDS:
        return
    choices = _smaller_scales(request, plan.scale) + _cheapest_dataset(plan)
    say("Cheaper, on this machine:" if choices else "Fewer RUNS, SEEDS or EPOCHS cost less.")
    for choice in choices:
        say(choice)
    say("You can stop at any time with Ctrl-C: the same command goes on from there.")


def _about_subset(name: str) -> str:
    train, _, test = (f"{len(samples.whole_split(name, split).texts):,}" for split in samples.SPLITS)
    if name in descriptions.BERT4TC:
        *_, whole_train, _, whole_test = descriptions.BERT4TC[name]
        train += f" of {whole_train:,}"
        test += f" of {whole_test:,}"
    return f"This copy of {name} is a subset: it has {train} training rows, and {test} test rows."


def _smaller_scales(request: Request, scale: str) -> list[str]:
    choices = []
    for smaller in LARGEST_FIRST[LARGEST_FIRST.index(scale) + 1 :]:
        try:
            choices.append(timed(make_plan(request, smaller).seconds, described(smaller, request.args.model)))
        except MinibertError as error:  # Its model cannot be had.
            say(f"SCALE={smaller} is cheaper, but could not be timed: {error}")
    return choices


def _cheapest_dataset(plan: Plan) -> list[str]:
    """Nothing, if the plan has only one dataset."""
    costs: dict[str, float] = defaultdict(float)
    for planned in plan.left:
        costs[planned.run.cell.dataset] += planned.seconds
    if len(costs) < 2:
        return []
    cheapest = min(costs, key=lambda name: costs[name])
    return [timed(costs[cheapest], f"SCALE={plan.scale} DATASETS={cheapest}: the cheapest dataset alone")]
