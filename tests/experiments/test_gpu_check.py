"""The GPU check's own machinery, on the CPU. None of this shows that anything works on a GPU."""

import json
import os
import signal
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.nn.attention import SDPBackend

from experiments.gpu import __main__ as command
from experiments.gpu import checks, isolation, kernels, report, timings
from experiments.gpu.made_up import TRIAL
from experiments.gpu.plan import TWO_GPUS, Card, Job, plan
from experiments.gpu.route import Route
from experiments.report import figures, pages
from minibert import MinibertWarning


def check(folder, *arguments):
    status = command.main(["--device", "cpu", "--out", str(folder), *arguments])
    [path] = folder.glob("check-*")
    return status, json.loads(path.read_text())


def statuses(record):
    return {name: result["status"] for name, result in record["results"].items()}


def page(monkeypatch, folder, record):
    (folder / "check-cuda-some-card.json").write_text(json.dumps(record))
    monkeypatch.setattr(figures, "RESULTS", folder)
    return pages.filled((pages.ROOT / "docs" / "gpus.md").read_text(encoding="utf-8"))


def test_the_whole_check_runs_and_its_record_is_no_gpus(tmp_path, monkeypatch):
    # Without bf16, so that the same checks run on every processor.
    monkeypatch.setattr(Card, "find", lambda device: Card(device, "fp32"))
    monkeypatch.setattr("experiments.gpu.plan.Route", partial(Route, updates=4))
    status, record = check(tmp_path)
    found = statuses(record)
    assert status == 0 and set(found.values()) == {"passed", "skipped"}
    assert next(iter(found)) == "plain fp32: updates" and found[TWO_GPUS] == "passed"
    assert record["commit"] and record["versions"]["torch"] == torch.__version__
    assert "transformers" in report.ratios(record)
    shown = page(monkeypatch, tmp_path, record)
    assert "never run on a GPU" in shown and record["hardware"] not in shown


def test_a_failure_a_crash_and_a_hang_are_recorded_and_passed_over(tmp_path, monkeypatch):
    jobs = [
        Job("raises", partial(int, "x")),
        Job("gives way", partial(warnings.warn, "a slower kernel is used", MinibertWarning)),
        Job("crashes", partial(signal.raise_signal, signal.SIGKILL)),
        Job("hangs", partial(time.sleep, 600), seconds=0.3),
        Job("lacks", os.abort, lacks="the card is too old"),
        Job("reads the record", partial(Path.read_text, tmp_path / "check-cpu-x.json")),
    ]
    monkeypatch.setattr(command, "plan", lambda card, scratch: jobs)
    monkeypatch.setattr(command, "hardware", lambda device: "X")
    status, record = check(tmp_path)
    details = [result["detail"] for result in record["results"].values()]
    assert status == 1 and list(statuses(record).values()) == [*["failed"] * 4, "skipped", "passed"]
    assert all(map(str.__contains__, details, ["ValueError", "slower kernel", "exit code -9", "hung", "too old"]))
    assert statuses(json.loads(details[-1])) == statuses(record) | {"reads the record": "no time"}  # written as it goes


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_process_serves_until_a_job_fails_or_ends_it(tmp_path, monkeypatch):
    own_id = partial(os.readlink, "/proc/self")
    jobs = [Job("a", own_id), Job("b", own_id, ends_process=True), Job("c", own_id), Job("fails", partial(int, "x"))]
    monkeypatch.setattr(command, "plan", lambda card, scratch: [*jobs, Job("d", own_id)])
    a, b, c, _, d = (result["detail"] for result in check(tmp_path)[1]["results"].values())
    assert a == b and len({b, c, d}) == 3 and not os.path.exists(f"/proc/{d}")


def test_chosen_checks_run_alone_and_add_to_the_record(tmp_path, monkeypatch, capsys):
    jobs = [Job("fp16: One", partial(str, 1)), Job("bf16: two", partial(int, "x")), Job("three", partial(str, 3))]
    monkeypatch.setattr(command, "plan", lambda card, scratch: jobs)
    assert statuses(check(tmp_path, "--only", "one, bf16")[1]) == {"fp16: One": "passed", "bf16: two": "failed"}
    check(tmp_path, "--only", "three", "--seconds", "0")
    status, record = check(tmp_path, "--only", "no time")
    assert status == 0 and list(statuses(record).values()) == ["passed", "failed", "passed"]

    jobs[1] = Job("bf16: two", partial(str, 2))
    monkeypatch.setattr(command, "commit", lambda: "mended")
    status, mended = check(tmp_path, "--only", "failed")
    assert [record["commit"] in result.get("earlier", "") for result in mended["results"].values()] == [1, 0, 1]
    assert check(tmp_path, "--only", "four") == (2, mended) and "names are:\nfp16: One\n" in capsys.readouterr().err


def test_it_ends_on_time_and_says_what_was_left(tmp_path, monkeypatch, capsys):
    """The clock is made up, and moves only while the command waits for an answer."""
    clock = SimpleNamespace(now=0)

    def wait_in_vain(connections, seconds):
        clock.now += seconds
        return []

    for module in (command, isolation):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(isolation, "wait", wait_in_vain)
    monkeypatch.setattr(command, "plan", lambda card, scratch: [Job(name, partial(time.sleep, 600)) for name in "ab"])
    status, record = check(tmp_path, "--seconds", "2")
    assert status == 0 and statuses(record) == {"a": "no time", "b": "no time"}
    assert record["results"]["a"]["seconds"] == clock.now == 2 and "no time for 2" in capsys.readouterr().out
    assert command.SECONDS < 8 * 60


def test_with_no_gpu_there_is_no_record(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert command.main(["--out", str(tmp_path)]) == 2 and not list(tmp_path.iterdir())


def test_what_a_card_or_a_machine_lacks_is_skipped(tmp_path, monkeypatch):
    def skipped(*card):
        return {job.name for job in plan(Card("cuda", *card), tmp_path) if job.lacks}

    assert not skipped("bf16", 2, 85.0)
    names = [job.name for job in plan(Card("cuda", "bf16", 2, 85.0), tmp_path)]
    assert len(set(names)) == len(names) and names.index(timings.title("long", "transformers")) < 12
    on_a_t4 = {name for name in skipped("fp16", 1, 15.8) if not name.startswith("bf16")}
    assert on_a_t4 == {"fp16: flash kernel", TWO_GPUS, f"compiled: {TWO_GPUS}"}
    assert "bf16: updates" in skipped("fp16", 1, 15.8)
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert {name.split(": ")[1] for name in skipped("bf16", 2, 85.0)} == {"transformers", "transformers compiled"}


def test_updates_that_are_a_little_off_fail(tmp_path):
    with pytest.raises(AssertionError, match="from the CPU's"):
        checks.updates(Route(tmp_path, TRIAL, "cpu", options={"lr": 2.01e-5}, updates=2))
    with pytest.raises(AssertionError, match="nan"):
        Route(tmp_path, TRIAL, "cpu").compare({"x": [float("nan")]}, {"x": [1.0]}, "one")


def test_the_check_of_a_t4s_kernel_fails_if_another_kernel_ran(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "T4_BACKEND", SDPBackend.MATH)  # The CPU lacks the real one.
    with pytest.raises(AssertionError, match="never called aten::_scaled_dot_product_efficient_attention"):
        kernels.efficient_kernel(Route(tmp_path, TRIAL, "cpu", updates=2))


def test_a_record_becomes_a_page(tmp_path, monkeypatch):
    card = "Tesla T4"
    speeds = {"minibert": 200, "minibert compiled": 300, "transformers": 100}
    results = {
        "fp16: updates": {"status": "failed", "detail": "too far"},
        "fp16: learning": {"status": "passed", "detail": "well", "earlier": "commit abc"},
    }
    for name, speed in speeds.items():
        results[timings.title("short", name)] = {"status": "passed", "detail": "", "tokens_per_second": speed}
    record = command.describe(Card("cpu", "bf16")) | {"device": "cuda", "hardware": card, "results": results}
    shown = page(monkeypatch, tmp_path, record)
    assert f"### {card}" in shown and "| fp16: updates | **failed** | too far |" in shown and "3.00×" in shown
    assert "The NCCL and MPS paths are untested" in shown and "never run" not in shown
    assert "| well (earlier, with commit abc) |" in shown
