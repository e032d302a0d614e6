"""A run's surroundings: its device, its processes, the folder that it saves to, and the signals that stop it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from ..checkpoint.atomic import current_file
from ..checkpoint.card import warn_of_users_card
from ..checkpoint.claims import claimed, real_folder
from ..checkpoint.outputs import check_output
from ..checkpoint.writing import Contents, write_model
from ..errors import MinibertError, argument, silent
from ..runtime import Runtime
from .options import RunOptions
from .processes import Processes, training_together
from .state import State, StateFile

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
OnStep = Callable[[int, int], object]  # is given the number of updates so far, and the tokens in the last


class Saveable(Protocol):
    def check_saveable(self) -> None:
        """Refuse a network that no model folder can express."""

    def contents(self) -> Contents:
        """What its folder holds, with the weights as they are now."""


@dataclass(frozen=True)
class Run:
    options: RunOptions
    runtime: Runtime
    processes: Processes
    out: Path | None  # With no folder, nothing is saved.
    resume: bool
    overwrite: bool
    on_step: OnStep | None
    # `begin_run` fills in these two.
    settings: dict[str, Any] = field(default_factory=dict)  # all that decides the result
    is_resumed: bool = False  # whether it goes on from the state in `out`

    signals: list[int] = field(default_factory=list)  # received, and not yet acted on

    def check_saveable(self, model: Saveable) -> None:
        """A network that could not be saved is refused before it is trained."""
        if self.out:
            try:
                model.check_saveable()
            except MinibertError as error:
                raise MinibertError(f"the network could not be saved in {argument('out')}: {error}") from error

    def save_model(self, model: Saveable, subfolder: str = "") -> None:
        if self.out and self.processes.is_first:
            with silent():  # A run saves many times, and `open_run` has warned once of a card that is kept.
                write_model(self.out / subfolder, model.contents())

    def save_state(self, state: State) -> None:
        if self.out and self.processes.is_first:
            StateFile(self.out).save(state, self.settings)

    @contextmanager
    def resumable(self) -> Iterator[None]:
        """Surrounds training and the final save. Inside, Ctrl-C waits for a save. At the end, the state is removed."""
        if self.out is None:
            yield
            return
        with _deferring_signals(self.signals):
            yield
            if self.processes.is_first:
                StateFile(self.out).remove()
            self.processes.wait()  # Every process must find the finished model.

    def pending_signal(self) -> int:
        """The signal that any of the processes has received, or 0. They all stop at the same step."""
        return self.processes.largest(max(self.signals, default=0))

    def stop(self, received: int) -> None:
        self.processes.wait()  # None may leave before the state is written.
        raise KeyboardInterrupt(signal.Signals(received))


@contextmanager
def open_run(
    options: RunOptions, out: str | Path | None, resume: bool, overwrite: bool, on_step: OnStep | None
) -> Iterator[Run]:
    """All of a run happens inside this block. Meanwhile, no other run can write to its folder."""
    runtime = Runtime.choose(options.device, options.precision, training=True)
    with training_together(runtime) as processes, ExitStack() as held:
        if out is not None and processes.is_first:
            held.enter_context(claimed(Path(out).expanduser()))
        check_run_folder(out, resume, overwrite)
        folder = None if out is None else real_folder(Path(out).expanduser())
        if out is not None:
            warn_of_users_card(Path(out).expanduser())
        yield Run(options, runtime, processes, folder, resume, overwrite, on_step)


def check_run_folder(out: str | Path | None, resume: bool, overwrite: bool) -> None:
    """Refuse what can be refused before the data are read."""
    if out is None:
        if resume:
            raise MinibertError("resume needs the folder of the stopped run: give out")
        return
    path = Path(out).expanduser()
    folder = real_folder(path)
    is_stopped = StateFile(folder).exists()
    if is_stopped and not resume and not overwrite:
        remedy = f"go on with {argument('resume', True)}, or start again with {argument('overwrite', True)}"
        raise MinibertError(f"{out} holds a stopped run: {remedy}")
    has_run = is_stopped or current_file(folder, "config.json") is not None
    check_output(path, overwrite or (resume and has_run))


def check_spared(out: str | Path | None, needed: Path | None, what: str) -> None:
    """A run writes to `out` from its first epoch on, and if it is stopped, it needs its start again as it was."""
    if out is not None and needed and real_folder(needed) == real_folder(Path(out).expanduser()):
        raise MinibertError(f"{argument('out')} is {what}, which a stopped run needs as it was: choose another folder")


@contextmanager
def _deferring_signals(received: list[int]) -> Iterator[None]:
    """A signal is only noted in the list. A second acts at once, and one that nobody acted on does so at the end."""

    def note(number: int, _frame: object) -> None:
        if received:
            raise KeyboardInterrupt(signal.Signals(number))
        received.append(number)

    previous = {number: signal.signal(number, note) for number in STOP_SIGNALS if _can_defer(number)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt(signal.Signals(received[0]))


def _can_defer(number: signal.Signals) -> bool:
    if threading.current_thread() is not threading.main_thread():
        return False
    handler = signal.getsignal(number)
    is_under_nohup = number.name == "SIGHUP" and handler == signal.SIG_IGN
    return handler is not None and not is_under_nohup  # A handler that is not Python's could not be put back.
