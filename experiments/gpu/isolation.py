"""Run the checks in another process: a CUDA error spoils a process for good, and a hang can only be killed."""

import contextlib
import faulthandler
import gc
import multiprocessing
import os
import signal
import time
import traceback
import warnings
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from unittest import mock

import torch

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


class Worker:
    """Runs one job after another in the same process, for as long as they pass.

    So CUDA starts once, and kernels are tried and layers compiled once. A job after a failure has a new process.
    """

    def __init__(self) -> None:
        self.process: BaseProcess | None = None

    def attempt(self, job: Job, deadline: float) -> Record:
        """The job's status and a detail. It returns by `deadline`, a reading of `time.monotonic`, come what may."""
        result = self._run(job, deadline)
        if job.ends_process or result["status"] not in (PASSED, SKIPPED):
            self.close()
        return result

    def _run(self, job: Job, deadline: float) -> Record:
        if job.lacks:
            return {"status": SKIPPED, "detail": job.lacks}
        if time.monotonic() >= deadline:
            return {"status": NO_TIME, "detail": "not begun"}
        process = self.process or self._start()
        started = time.monotonic()
        seconds = min(job.seconds, deadline - started)
        self.connection.send(job)
        has_ended = wait([self.connection, process.sentinel], max(0, seconds))
        if self.connection.poll():
            result = self.connection.recv()
        elif has_ended:
            result = {"status": FAILED, "detail": f"its process crashed, with exit code {process.exitcode}"}
        elif seconds < job.seconds:
            result = {"status": NO_TIME, "detail": "begun, and not ended when the time was up"}
        else:
            result = {"status": FAILED, "detail": f"it hung: no answer in {job.seconds:g} s"}
        return result | {"seconds": round(time.monotonic() - started, 1)}

    def _start(self) -> BaseProcess:
        # Importing PyTorch takes seconds, so one server does it, and each process is a fork of that.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["minibert", "torch._dynamo"])
        # The far end stays open here too, so that a crash shows in the sentinel alone.
        self.connection, self.far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=[self.far_end])
        with mock.patch.dict(os.environ, ENVIRONMENT):
            self.process.start()
        return self.process

    def close(self) -> None:
        if self.process is None:
            return
        self.process.kill()
        with contextlib.suppress(ProcessLookupError):
            assert self.process.pid
            os.killpg(self.process.pid, signal.SIGKILL)  # The group has the compilers that it started.
        self.process.join(2)  # Its memory on the GPU must be free for the next.
        self.process = None


def _serve(connection: Connection) -> None:
    os.setpgid(0, 0)
    faulthandler.enable()  # A crash prints where it happened, and so does a hang.
    warnings.simplefilter("error", MinibertWarning)  # A path that falls back to another has not passed.
    while True:
        job = connection.recv()
        faulthandler.dump_traceback_later(0.95 * job.seconds)
        signal.alarm(int(job.seconds) + 5)  # This ends a hang even if the parent has been killed.
        result = _result(job)
        signal.alarm(0)
        faulthandler.cancel_dump_traceback_later()
        connection.send(result)


def _result(job: Job) -> Record:
    try:
        if torch.cuda.is_initialized():  # What earlier jobs held must not count in this one's peak.
            gc.collect()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        found = job.call()
    except Exception as error:
        one_line = " ".join(f"{type(error).__name__}: {error}".split())
        return {"status": FAILED, "detail": one_line[:300], "traceback": traceback.format_exc()}
    details = {"detail": found} if isinstance(found, str) else found
    return {"status": PASSED, **details}
