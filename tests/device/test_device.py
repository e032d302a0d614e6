"""Runs `cases/` on a stand-in for a GPU. To run some of them: pytest tests/device/cases -k fp16

The stand-in holds minibert to CUDA's rules, but computes with the CPU's kernels. It is no GPU: it cannot show that
a real kernel is right, nor anything about speed, memory, streams, torch.compile or NCCL.
"""

import os
import subprocess
import sys

from tests.support import ROOT


def test_whole_calls_on_a_stand_in_device():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "tests/device/cases"]
    command.append("--confcutdir=tests/device")  # The cases need neither the other tests' fixtures nor any plugin.
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600)
    print(done.stdout, done.stderr)  # which pytest shows if the test fails
    assert done.returncode == 0
