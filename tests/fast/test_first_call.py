"""What only a new process can show."""

import subprocess
import sys

SCRIPT = """
import os, numpy, torch, minibert
x = torch.from_numpy(numpy.random.default_rng(0).normal(size=(24, 128)).astype("float32"))
differing = 0
for _ in range(200):
    if not os.fork():
        torch.set_num_threads(2)
        torch.ones(64, 128) @ torch.ones(128, 128)
        torch.ones(100_000).add_(1)  # the threads are awake, so they reach tanh together
        os._exit(int(not torch.equal(x.tanh(), x.tanh())))
    differing += os.wait()[1] != 0
print(differing)
"""


def test_the_first_tanh_of_a_process_equals_the_second():
    """Left to MKL, on Intel processors, about one in fifty does not."""
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True, timeout=120) == "0\n"


def test_a_first_answer_waits_for_no_compiler(saved):
    script = "import sys, minibert; minibert.Classifier.load(sys.argv[1]).predict(['a']); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script, saved], text=True).split()
    assert "torch" in imported and not {"torch._dynamo", "sympy"} & set(imported)
