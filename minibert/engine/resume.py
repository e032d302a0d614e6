"""The state from which a stopped run goes on, kept in `resume/` inside the output folder until the run ends."""

import json
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..checkpoint.atomic import current, replacing
from ..errors import MinibertError, first_line, is_first_process

FORMAT_VERSION = 1
FILE = "state.safetensors"


class OtherRun(MinibertError):
    """The folder holds a run with other data or settings."""


@dataclass
class Progress:
    """No generator's state is here: every random choice is seeded from the run's seed and the step."""

    step: int = 0  # updates done
    history: list[dict[str, Any]] = field(default_factory=list)  # one entry per finished epoch
    best_epoch: int = 0
    # Of the epoch under way:
    loss_sum: float = 0.0
    tokens: int = 0
    seconds: float = 0.0


class ResumeState:
    def __init__(self, out: Path, run: dict[str, Any]) -> None:
        """`run` holds the settings and a digest of the data: what must not change when resuming."""
        self.folder = out / "resume"
        self.run = json.loads(json.dumps(run, default=str))

    def exists(self) -> bool:
        return current(self.folder, FILE) is not None

    def check(self, saved: dict[str, Any]) -> None:
        for name, value in self.run.items():
            if saved.get(name, value) != value:
                change = "other data" if name == "data" else f"{name} {saved[name]}, not {value}"
                raise OtherRun(
                    f"the run in {self.folder.parent} was started with {change}: "
                    "resume it as it was, or start again with --overwrite in place of --resume"
                )

    def read_progress(self) -> Progress:
        """Reads the header alone, so a wrong resume is refused before any weights are loaded."""
        path = current(self.folder, FILE)
        try:
            with safe_open(path, "pt") as file:
                saved = json.loads(file.metadata()["minibert"])
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise MinibertError(f"{path} is damaged ({first_line(error)}): start again with --overwrite") from error
        if saved["format_version"] > FORMAT_VERSION:
            raise MinibertError(
                f"{path} has format {saved['format_version']}, and this minibert reads up to {FORMAT_VERSION}: upgrade"
            )
        self.check(saved["run"])
        return Progress(**saved["progress"])

    def read_tensors(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The optimizer's state, and the weights of the best epoch so far."""
        tensors = load_file(str(current(self.folder, FILE)))
        best = {name.removeprefix("best."): tensors.pop(name).clone() for name in list(tensors) if name[:5] == "best."}
        return tensors, best

    def save(self, progress: Progress, optimizer: dict[str, Tensor], best: dict[str, Tensor]) -> None:
        if is_first_process():
            header = {"format_version": FORMAT_VERSION, "run": self.run, "progress": asdict(progress)}
            tensors = {**optimizer, **{f"best.{name}": tensor for name, tensor in best.items()}}
            with replacing(self.folder) as staging:
                save_file(tensors, staging / FILE, {"minibert": json.dumps(header)})

    def remove(self) -> None:
        if is_first_process() and self.folder.is_dir():
            for staging in (".saving", ".saved"):
                shutil.rmtree(self.folder / staging, ignore_errors=True)
            (self.folder / FILE).unlink(missing_ok=True)
            if not any(self.folder.iterdir()):
                self.folder.rmdir()


@contextmanager
def deferred_signals(enabled: bool) -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM in a list, so that the step under way can end and be saved. A second one acts at once."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    enabled = enabled and threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if enabled}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
