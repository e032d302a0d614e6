"""The scale of a command that gives none: the largest that ends in an afternoon, and the same one on a rerun."""

import os
from pathlib import Path

from minibert import MinibertError

from ..papers.scales import LARGEST_FIRST, described
from . import records, samples
from .machine import device_type
from .plan import Plan, make_plan, timed
from .request import Request
from .speaking import say

MOST_SECONDS = 4.5 * 3600  # A plan shows any time up to this as "4 h".


def choose_plan(request: Request) -> Plan:
    if not any(request.runs("paper")):
        raise MinibertError("there is nothing to run without a dataset: put one where the lines above say")
    # No two timings agree. If a rerun chose afresh, it could leave its work behind, or go on to a larger scale.
    for scale in LARGEST_FIRST:
        if _marker(request, scale).exists():
            say(f"This command chose SCALE={scale} before, and keeps to it. Give a SCALE for another.")
            return make_plan(request, scale)
    plan = _largest_that_fits(request)
    if not request.args.plan:
        request.work.mkdir(exist_ok=True)
        _marker(request, plan.scale).touch()
    return plan


def _largest_that_fits(request: Request) -> Plan:
    """Or the smallest, if none does."""
    tried = []
    for scale in LARGEST_FIRST:
        try:
            plan = make_plan(request, scale)
        except MinibertError as error:  # Its model cannot be had.
            if scale == LARGEST_FIRST[-1]:
                raise
            tried.append(f"SCALE={scale} could not be timed: {error}")
            continue
        tried.append(timed(plan.seconds, described(scale, request.args.model)))
        if plan.seconds < MOST_SECONDS:
            break

    for line in tried:
        say(line)
    if plan.seconds < MOST_SECONDS:
        say(f"Taking SCALE={plan.scale}, the largest that ends within about four hours on this machine.")
    else:
        say(f"Taking SCALE={plan.scale}, the smallest, since none ends within about four hours on this machine.")
    if plan.scale != "paper":
        say("Its scores cannot be compared with the paper's. For those, give SCALE=paper.")
    return plan


def _marker(request: Request, scale: str) -> Path:
    """An empty file, which says that this request chose this scale.

    With other runs, more data, other records or another kind of device, the work could be weeks more. So that is
    another request, and chooses for itself.
    """
    args = request.args
    cells = {records.digest(records.identity(run.cell) | samples.extent(run.cell)) for run in request.runs("paper")}
    about = [sorted(cells), os.path.relpath(args.records, args.out), device_type(args.device)]
    return request.work / f"chosen-{scale}-{records.digest(about)}"
