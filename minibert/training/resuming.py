"""Whether a run starts afresh, goes on from a stopped one, or finds its work already done."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..checkpoint import migrations
from ..checkpoint.atomic import current_file, finish_moving
from ..checkpoint.reading import Checkpoint
from ..errors import MinibertError, argument, tell
from ..fast.known import is_plain
from ..model.config import Config
from .progress import check_log
from .run import Run, check_spared
from .state import StateFile

# These may change when a run is resumed. The kind of device and the precision may not, once "auto" is resolved.
FREE_OPTIONS = ("device", "precision", "compile", "gradient_checkpointing", "log", "quiet")
# These are only for the record. A model is known by its digest, and a resumed run may give a chosen value itself.
UNCOMPARED = ("model", "chosen", migrations.ORIGIN)


class StartingModel(Protocol):
    """What resuming must know of the model that a run starts from."""

    name: str
    recorded_name: str  # holds no local path
    config: Config
    folder: Path | None

    def digest(self) -> str: ...


@dataclass(frozen=True)
class EarlierRun:
    """The run in the output folder that is to be resumed. It has no settings if there is none."""

    settings: dict[str, Any] = field(default_factory=dict)
    finished: Checkpoint | None = None  # its model, if it has ended
    may_be_replaced: bool = False

    @property
    def required_settings(self) -> dict[str, Any]:
        """The settings that the new run must keep to. There are none if it starts afresh, or may replace this one."""
        return {} if self.may_be_replaced else self.settings


def find_earlier_run(run: Run, start: StartingModel | None) -> EarlierRun:
    if not (run.resume and run.out):
        return EarlierRun()
    if StateFile(run.out).exists():
        return EarlierRun(_migrated(StateFile(run.out).header()["run"], start))
    if not current_file(run.out, "config.json"):
        return EarlierRun()
    checkpoint = Checkpoint(run.out)
    record = checkpoint.minibert_section.get("training", {})
    if record.get("finished"):
        return EarlierRun(_migrated(record["run"], start), checkpoint, may_be_replaced=run.overwrite)
    if not run.overwrite:
        raise MinibertError(f"{run.out} holds a model but no run to resume: pass {argument('overwrite', True)}")
    return EarlierRun()


def begin_run(
    run: Run, earlier: EarlierRun, options: Mapping[str, Any], start: StartingModel | None, data: Iterable[np.ndarray]
) -> tuple[Run, Checkpoint | None]:
    """The run with its settings, and the finished model if the same run has ended already.

    A run is resumed only if its options, its data and its starting model are all what they were.
    """
    if run.options.log is not None and run.processes.is_first:
        check_log(Path(run.options.log).expanduser(), run.out, may_replace=run.resume or run.overwrite)
    if start:
        check_spared(run.out, start.folder, f"the folder of {argument('model')}")
    settings = _settings(run, options, start, data) | migrations.origin(earlier.required_settings)
    if run.out is None:
        return replace(run, settings=settings), None

    if earlier.settings and (difference := _first_difference(earlier, settings)):
        if not earlier.may_be_replaced:
            raise MinibertError(
                f"the run in {run.out} was started with {difference}: resume it as it was, "
                f"or start again with {argument('overwrite', True)} in place of {argument('resume', True)}"
            )
        earlier = EarlierRun()
    run.processes.wait()  # No process may change the folder until all have looked at it.
    if earlier.finished:
        tell(f"the run in {run.out} has ended already", run.options.quiet)
        if run.processes.is_first:
            finish_moving(run.out)
    elif run.resume and not earlier.settings:
        tell(f"{run.out} holds no run to resume, so one starts from the beginning", run.options.quiet)
    return replace(run, settings=settings, is_resumed=bool(earlier.settings)), earlier.finished


def _migrated(settings: dict[str, Any], start: StartingModel | None) -> dict[str, Any]:
    return migrations.run_settings(settings, start.name, start.config) if start else settings


def _settings(
    run: Run, options: Mapping[str, Any], start: StartingModel | None, data: Iterable[np.ndarray]
) -> dict[str, Any]:
    data_digest = hashlib.sha256()
    for array in data:
        data_digest.update(array.tobytes())
    settings = {name: _for_json(value) for name, value in options.items() if name not in FREE_OPTIONS}
    settings["model"] = start.recorded_name if start else "random weights"
    settings["data"] = data_digest.hexdigest()
    settings["device"] = run.runtime.device.type
    settings["precision"] = run.runtime.precision
    if run.out:  # It takes a second to read all the weights, and only a saved run can be resumed.
        settings["model_digest"] = start.digest() if start else None
    return settings


def _first_difference(earlier: EarlierRun, settings: dict[str, Any]) -> str | None:
    """Words that go on from "it was started with", or None if nothing differs."""
    before = earlier.settings
    now = json.loads(json.dumps(settings, default=str))
    changed = [name for name in now if name in before and name not in UNCOMPARED and before[name] != now[name]]
    if "model_digest" in changed:
        return f"other files of the model {before['model']}"
    if not earlier.finished and before.get("plain", False) != is_plain():  # The tricks shape the optimizer's state.
        return f"MINIBERT_PLAIN={int(not is_plain())}"
    if not changed:
        return None
    name = changed[0]
    return "other data" if name == "data" else f"{argument(name)} {before[name]}, not {now[name]}"


def _for_json(value: object) -> object:
    """A search over options may give NumPy's numbers, also as the keys of a dict."""
    if isinstance(value, Mapping):
        return {str(key): _for_json(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value
