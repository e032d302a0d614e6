"""Contenders take turns, each in a process of its own, so that a slow minute of the machine falls on all alike."""

import contextlib
import multiprocessing
import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from .memory import peak_resident_gb

PAUSE = 0.25  # seconds, in which the last contender's threads stop spinning
Lap = Callable[[], None]  # is called after each round, and returns when the next is to begin
Contender = Callable[[Lap], object]  # does the same work again and again


class Enough(Exception):
    """Ends a contender's work."""


def alternate(
    contenders: dict[str, Contender], rounds: int, between: Sequence[Callable[[], None]] = ()
) -> dict[str, dict[str, Any]]:
    """Each contender's `seconds` in each round, and its `peak_gb`. A first round warms it up, and is not counted."""
    context, pipes, seconds = multiprocessing.get_context("spawn"), {}, {name: list[float]() for name in contenders}
    with contextlib.ExitStack() as undo:
        for name, contender in contenders.items():
            print(f"  warming up {name}", file=sys.stderr, flush=True)
            pipes[name], theirs = context.Pipe()
            worker = context.Process(target=_work, args=(theirs, pickle.dumps(contender)))
            worker.start()
            undo.callback(worker.join)
            undo.callback(pipes[name].close)
            theirs.close()
            _turn(pipes[name], name)
        names, peaks = list(contenders), {}
        for number in range(rounds):
            for name in names[::-1] if number % 2 else names:
                time.sleep(PAUSE)
                taken, peaks[name] = _turn(pipes[name], name)
                seconds[name].append(round(taken, 4))
            print(f"  round {number + 1}:", *(f"{each[-1]:.2f} s" for each in seconds.values()), file=sys.stderr)
            for job in between:
                job()
    return {name: {"seconds": seconds[name], "peak_gb": round(peaks[name], 2)} for name in names}


def _turn(pipe: Connection, name: str) -> tuple[float, float]:
    try:
        pipe.send(None)
        return pipe.recv()
    except (EOFError, OSError):
        raise OSError(f"{name} ended early: its error is above, unless it ran out of memory") from None


def _work(pipe: Connection, pickled: bytes) -> None:
    os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")  # before anything is imported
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
        pickle.loads(pickled)(lap)
