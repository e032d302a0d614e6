"""What a run may do with its output folder: start, go on, or find its work done."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint.atomic import current, finish_moving
from ..checkpoint.claims import claimed, real_folder
from ..checkpoint.outputs import check_output
from ..checkpoint.reading import Checkpoint
from ..errors import MinibertError, argument, tell
from ..fast.known import is_plain
from ..runtime import Runtime
from .log import check_log
from .options import RunOptions, values
from .processes import Processes
from .resume import State, StateFile

# Not compared on resuming. The kind of device and the precision are, but as they were resolved and not as "auto".
FREE_SETTINGS = ("device", "precision", "compile", "gradient_checkpointing", "log", "quiet")
ADDED_SETTINGS = ("metric", "freeze")  # a run that does not name these had none


def check_run_folder(out: str | Path | None, resume: bool, overwrite: bool) -> None:
    """What can be refused before the data are read."""
    if out is None:
        if resume:
            raise MinibertError("resume needs the folder of the stopped run: give out")
        return
    folder = real_folder(Path(out).expanduser())
    is_stopped = StateFile(folder).exists()
    if is_stopped and not resume and not overwrite:
        remedy = f"go on with {argument('resume', True)}, or start again with {argument('overwrite', True)}"
        raise MinibertError(f"{out} holds a stopped run: {remedy}")
    check_output(Path(out).expanduser(), overwrite or bool(resume and (is_stopped or current(folder, "config.json"))))


@contextmanager
def run_folder(out: str | Path | None, resume: bool, overwrite: bool, processes: Processes) -> Iterator["RunFolder"]:
    """No other run can write to the folder meanwhile."""
    with claimed(Path(out).expanduser()) if out is not None and processes.is_first else nullcontext():
        check_run_folder(out, resume, overwrite)
        yield RunFolder(None if out is None else real_folder(Path(out).expanduser()), resume, overwrite, processes)


class RunFolder:
    """With no path it keeps nothing. What it holds stays until the run has something to put in its place."""

    def __init__(self, path: Path | None, resume: bool, overwrite: bool, processes: Processes) -> None:
        self.path, self.resume, self.overwrite, self.processes = path, resume, overwrite, processes
        self.state_file = StateFile(path) if path else None
        self.finished: Checkpoint | None = None  # the model of the run to resume, if that has ended
        self.earlier: dict[str, Any] | None = None  # the settings of the run to resume
        self.settings: dict[str, Any] = {}
        if resume and self.state_file and self.state_file.exists():
            self.earlier = self.state_file.header()["run"]
        elif resume and path and current(path, "config.json"):
            training = (checkpoint := Checkpoint(path)).ours.get("training", {})
            if training.get("finished"):
                self.finished, self.earlier = checkpoint, training["run"]
            elif not overwrite:
                raise MinibertError(f"{path} holds a model but no run to resume: pass {argument('overwrite', True)}")
        self.begun = None if self.finished and overwrite else self.earlier  # those that this run must keep to
        # A run keeps the rules that it began with. Format 1 cut dev rows, shuffled and judged epochs in other ways.
        self.rules = self.begun.get("rules", 1) if self.begun else 2

    @property
    def writes(self) -> bool:
        return self.path is not None and self.processes.is_first

    def begin(
        self, options: RunOptions, runtime: Runtime, start: Checkpoint | None, data: Iterable[np.ndarray]
    ) -> None:
        """Refuse to resume another run than this one. With `overwrite`, one that has ended is replaced."""
        if options.log is not None and self.processes.is_first:
            check_log(Path(options.log).expanduser(), self.path, self.resume or self.overwrite)
        digest = hashlib.sha256()
        for array in data:
            digest.update(array.tobytes())
        given = {name: _plain(value) for name, value in values(options).items() if name not in FREE_SETTINGS}
        model = recorded_name(start.public_name, start.name) if start else "random weights"
        self.settings = given | {"model": model, "rules": self.rules, "data": digest.hexdigest()}
        self.settings |= {"device": runtime.device.type, "precision": runtime.precision}
        if self.path is None:
            return
        if start and start.source.folder and real_folder(start.source.folder) == self.path:
            raise MinibertError(
                f"{argument('out')} is the folder of {argument('model')}, which a stopped run needs as it was: "
                "choose another folder"
            )
        self.settings["model_digest"] = start.digest() if start else None
        if self.earlier and (change := self._change(self.earlier, start.name if start else model)):
            if not (self.finished and self.overwrite):
                raise MinibertError(
                    f"the run in {self.path} was started with {change}: resume it as it was, "
                    f"or start again with {argument('overwrite', True)} in place of {argument('resume', True)}"
                )
            self.finished = self.earlier = None
        self.processes.gather(None)  # no process may change the folder until all have looked at it
        if self.finished:
            tell(f"the run in {self.path} has ended already", options.quiet)
            if self.writes:
                finish_moving(self.path)
        elif self.resume and not self.earlier:
            tell(f"{self.path} holds no run to resume, so one starts from the beginning", options.quiet)

    def restore(self, state: State) -> None:
        if self.earlier and self.state_file:
            self.state_file.restore(state)

    def save_state(self, state: State) -> None:
        if self.writes and self.state_file:
            self.state_file.save(state, self.settings | {"plain": is_plain()})

    def remove_state(self) -> None:
        if self.writes and self.state_file:
            self.state_file.remove()
        self.processes.gather(None)  # so that every process finds the finished model

    def _change(self, earlier: dict[str, Any], model: str) -> str | None:
        """The first thing that differs. A model is known by its content, or if that was not recorded, by its path."""
        if "model_digest" in earlier and earlier["model_digest"] != self.settings["model_digest"]:
            return f"other files of the model {earlier['model']}"
        if "model_digest" not in earlier and Path(earlier["model"]).resolve() != Path(model).resolve():
            return f"the model {earlier['model']}, not {model}"
        if not self.finished and earlier.get("plain", False) != is_plain():  # the tricks shape the optimizer's state
            return f"MINIBERT_PLAIN={int(not is_plain())}"
        for name, value in json.loads(json.dumps(self.settings, default=str)).items():
            if name != "model" and earlier.get(name, None if name in ADDED_SETTINGS else value) != value:
                return "other data" if name == "data" else f"{argument(name)} {earlier.get(name)}, not {value}"
        return None


def recorded_name(public_name: str, given: str) -> str:
    """A finished folder holds no local path. Its last part alone could be taken for another model, so it is marked."""
    return public_name if Path(given) == Path(public_name) else f"{public_name} (a folder elsewhere)"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value
