"""Run a check in a process of its own: a CUDA error spoils a process for good, and a hang can only be killed."""

import contextlib
import faulthandler
import multiprocessing
import os
import signal
import time
import traceback
import warnings
from multiprocessing.connection import Connection, wait
from unittest import mock

from minibert import MinibertWarning

from ..benchmark.processes import QUIET_ENVIRONMENT
from ..runner.records import Record
from .plan import Job

PASSED, FAILED, SKIPPED, NO_TIME = "passed", "failed", "skipped", "no time"
ENVIRONMENT = {
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # If a parent asks in the usual way for a GPU, its forks cannot use one.
    "HF_HUB_OFFLINE": "1",
    **QUIET_ENVIRONMENT,
}


def attempt(job: Job, deadline: float) -> Record:
    """The job's status and a detail. It returns by `deadline`, a reading of `time.monotonic`, whatever the job does."""
    if job.lacks:
        return {"status": SKIPPED, "detail": job.lacks}
    if time.monotonic() >= deadline:
        return {"status": NO_TIME, "detail": "not begun"}
    # Importing PyTorch takes seconds, so one server does it, and each process is a fork of that.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["minibert", "torch._dynamo"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(job, sender))
    with mock.patch.dict(os.environ, ENVIRONMENT):
        process.start()
    started = time.monotonic()
    seconds = min(job.seconds, deadline - started)
    try:
        has_ended = wait([receiver, process.sentinel], max(0, seconds))
        if receiver.poll():
            result = receiver.recv()
            process.join(2)  # It may still be tidying up.
        elif has_ended:
            result = {"status": FAILED, "detail": f"its process crashed, with exit code {process.exitcode}"}
        elif seconds < job.seconds:
            result = {"status": NO_TIME, "detail": "begun, and not ended when the time was up"}
        else:
            result = {"status": FAILED, "detail": f"it hung: no answer in {job.seconds:g} s"}
    finally:
        process.kill()
        with contextlib.suppress(ProcessLookupError):
            assert process.pid
            os.killpg(process.pid, signal.SIGKILL)  # The group has the compilers that it started.
        process.join(2)  # Its memory on the GPU must be free for the next.
    return result | {"seconds": round(time.monotonic() - started, 1)}


def _run(job: Job, sender: Connection) -> None:
    os.setpgid(0, 0)
    faulthandler.enable()  # A crash prints where it happened, and so does a hang.
    faulthandler.dump_traceback_later(0.95 * job.seconds)
    signal.alarm(int(job.seconds) + 5)  # This ends a hang even if the parent has been killed.
    warnings.simplefilter("error", MinibertWarning)  # A path that falls back to another has not passed.
    try:
        found = job.call()
        details = {"detail": found} if isinstance(found, str) else found
        sender.send({"status": PASSED, **details})
    except Exception as error:
        one_line = " ".join(f"{type(error).__name__}: {error}".split())
        sender.send({"status": FAILED, "detail": one_line[:300], "traceback": traceback.format_exc()})
