"""Timing in rounds. Contenders take turns, so that a slow minute of the machine falls on all alike.

The peers' processes import this file, so it imports neither torch nor minibert.
"""

import contextlib
import multiprocessing
import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import TypedDict

from .processes import QUIET_ENVIRONMENT, peak_resident_gb

PAUSE = 0.25  # seconds, in which the last contender's threads stop spinning
Lap = Callable[[], None]  # is called after each round, and returns when the next is to begin
Contender = Callable[[Lap], object]  # does the same work again and again


class Enough(Exception):
    """Is raised from a callback, to end the work that is being timed."""


class Timings(TypedDict):
    seconds: list[float]  # of each round
    peak_gb: float


def alternate(
    contenders: dict[str, Contender], rounds: int, between: Sequence[Callable[[], None]] = ()
) -> dict[str, Timings]:
    """Times each contender, in a process of its own. A first round warms it up, and is not counted."""
    timings = {name: Timings(seconds=[], peak_gb=0.0) for name in contenders}
    with contextlib.ExitStack() as workers:
        pipes = {}
        for name, contender in contenders.items():
            print(f"  warming up {name}", file=sys.stderr, flush=True)
            pipes[name] = workers.enter_context(_worker(contender))
            _take_turn(pipes[name], name)
        order = list(contenders)
        for number in range(1, rounds + 1):
            for name in order:
                time.sleep(PAUSE)
                seconds, peak_gb = _take_turn(pipes[name], name)
                timings[name]["seconds"].append(round(seconds, 4))
                timings[name]["peak_gb"] = round(peak_gb, 2)
            order.reverse()
            latest = [f"{timing['seconds'][-1]:.2f} s" for timing in timings.values()]
            print(f"  round {number}:", *latest, file=sys.stderr)
            for job in between:
                job()
    return timings


@contextlib.contextmanager
def _worker(contender: Contender) -> Iterator[Connection]:
    """A pipe to the contender's process, which ends when the pipe is closed."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_work, args=(theirs, pickle.dumps(contender)))
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        ours.close()
        process.join()


def _take_turn(pipe: Connection, name: str) -> tuple[float, float]:
    """Lets the contender do one round. Returns its seconds, and its peak memory so far."""
    try:
        pipe.send(None)
        return pipe.recv()
    except (EOFError, OSError):
        raise OSError(f"{name} ended early: its error is above, unless it ran out of memory") from None


def _work(pipe: Connection, pickled_contender: bytes) -> None:
    """The contender comes as bytes, so that nothing of it is imported before the environment is set."""
    os.environ.update(QUIET_ENVIRONMENT)
    warnings.simplefilter("ignore")
    pipe.recv()
    started = time.perf_counter()

    def lap() -> None:
        nonlocal started
        try:
            pipe.send((time.perf_counter() - started, peak_resident_gb()))
            pipe.recv()
        except (EOFError, OSError):
            raise Enough from None
        started = time.perf_counter()

    with contextlib.suppress(Enough, KeyboardInterrupt):
        contender = pickle.loads(pickled_contender)
        contender(lap)


def time_second_round(
    contender: Contender, *, before: Callable[[], None] | None = None, after: Callable[[], None] | None = None
) -> float:
    """The seconds of the round after the warm-up, in this process. `before` and `after` are called around it."""
    times: list[float] = []

    def lap() -> None:
        callback = after if times else before
        if callback:
            callback()
        times.append(time.perf_counter())
        if len(times) == 2:
            raise Enough

    with contextlib.suppress(Enough):
        contender(lap)
    return times[1] - times[0]
