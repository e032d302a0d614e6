"""What a run may do with its output folder: start, go on, or find its work done."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint.atomic import current, finish_moving
from ..checkpoint.reading import Checkpoint
from ..checkpoint.writing import check_output
from ..engine import distributed
from ..engine.resume import OtherRun, ResumeState
from ..engine.runtime import Runtime
from ..errors import MinibertError, is_first_process, tell

# Not compared on resuming. The kind of device and the precision are, but as they were resolved and not as "auto".
FREE_SETTINGS = ("device", "precision", "compile", "gradient_checkpointing", "quiet")


def check_run_folder(out: Path | None, resume: bool, overwrite: bool) -> None:
    """What can be refused before the data are read."""
    if out is None:
        if resume:
            raise MinibertError("resume needs the folder of the stopped run: give out")
        return
    is_stopped = ResumeState(out, {}).exists()
    if is_stopped and not resume and not overwrite:
        raise MinibertError(f"{out} holds a stopped run: go on with --resume, or start again with --overwrite")
    is_ours = is_stopped or current(out, "config.json") or [path.name for path in out.glob("*")] == ["resume"]
    check_output(out, overwrite or bool(resume and is_ours))


def describe_run(settings: Mapping[str, Any], runtime: Runtime, data: Iterable[np.ndarray]) -> dict[str, Any]:
    digest = hashlib.sha256()
    for array in data:
        digest.update(array.tobytes())
    run = {name: _plain(value) for name, value in settings.items() if name not in FREE_SETTINGS}
    return {**run, "device": runtime.device.type, "precision": runtime.precision, "data": digest.hexdigest()}


def open_run(
    out: Path, run: dict[str, Any], runtime: Runtime, resume: bool, overwrite: bool, quiet: bool
) -> tuple[ResumeState, Checkpoint | None]:
    """The run's state, and its model if it has ended already. With both switches, only another run starts again."""
    state, finished = ResumeState(out, run), None
    try:
        if resume and state.exists():
            state.read_progress()
        elif resume and current(out, "config.json"):
            checkpoint = Checkpoint(out)
            training = checkpoint.ours.get("training", {})
            if not training.get("finished"):
                raise OtherRun(f"{out} holds a model but no run to resume: pass --overwrite to replace it")
            state.check(training["run"])
            finished = checkpoint
        elif resume:
            tell(f"{out} holds no run to resume, so one starts from the beginning", quiet)
    except OtherRun:
        if not overwrite:
            raise
        resume = False
    # No process may change the folder until all have looked at it.
    processes = distributed.join(runtime)[1]
    distributed.gather(None, processes)
    if not resume:
        state.remove()
    if finished and is_first_process():
        tell(f"the run in {out} has ended already", quiet)
        finish_moving(out)
    distributed.gather(None, processes)
    return state, finished


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value
