"""The command may tune its process's allocator. The library leaves its caller's alone."""

import os
import platform
import subprocess
import sys
from unittest import mock

import pytest

from minibert.cli.main import main
from minibert.fast import allocator
from tests.support import ROOT

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")

# With the caller's threshold, each block is mapped by itself, and goes back to the system when it is freed.
FREED_AFTER_A_CALL = """
import os, numpy, minibert
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
minibert.Bert.load("bert-tiny", device="cpu").embed(["a dog"])
blocks = [numpy.ones(1_000_000, "uint8") for _ in range(200)]
before = resident()
del blocks[:-1]
print(before - resident())
"""


def test_the_library_leaves_the_callers_settings_in_force():
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "131072"}
    freed = subprocess.check_output([sys.executable, "-c", FREED_AFTER_A_CALL], cwd=ROOT, env=environment)
    assert int(freed) > 180e6


@pytest.mark.parametrize(
    ("argv", "variables", "is_tuned"),
    [
        (None, {}, True),
        (None, {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}, True),
        (["--help"], {}, False),
        (None, {"MALLOC_ARENA_MAX": "2"}, False),
        (None, {"GLIBC_TUNABLES": "glibc.malloc.trim_threshold=4096"}, False),
        (None, {"MINIBERT_PLAIN": "1"}, False),
    ],
)
def test_only_the_command_tunes_its_process_and_not_against_the_user(argv, variables, is_tuned, monkeypatch):
    ctypes = mock.Mock()
    monkeypatch.setattr(allocator, "ctypes", ctypes)
    monkeypatch.setattr(sys, "argv", ["minibert", "--help"])
    with mock.patch.dict(os.environ, variables, clear=True), pytest.raises(SystemExit):
        main(argv)
    assert ctypes.CDLL().mallopt.called == is_tuned
