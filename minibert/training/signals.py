"""Ctrl-C and the like wait until the step under way has ended and is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def deferred_signals(enabled: bool) -> Iterator[list[int]]:
    """Notes a signal in a list. A second one acts at once, and one that nobody has acted on does so at the end."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if received:
            raise KeyboardInterrupt(signal.Signals(number))
        received.append(number)

    enabled = enabled and threading.current_thread() is threading.main_thread()
    heeded = [number for number in STOPS if enabled and _is_heeded(number)]
    previous = {number: signal.signal(number, note) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt(signal.Signals(received[0]))


def _is_heeded(number: signal.Signals) -> bool:
    """Not a hang-up under nohup; nor a signal whose handler is not Python's, and could not be put back."""
    handler = signal.getsignal(number)
    return handler is not None and not (number.name == "SIGHUP" and handler == signal.SIG_IGN)
