"""Run contenders in turn, each in a fresh process, so that its peak memory is its own."""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from ..runner.machine import commit, hardware
from .workloads import Workload

FLOPS_PER_TOKEN = 2 * 12 * 12 * 768**2  # BERT-base's linear layers, forward; training takes three times that


def output_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    return out


def save(path: Path, **results: Any) -> dict[str, Any]:
    record = {"format_version": 1, "hardware": hardware("cpu"), "commit": commit(), **results}
    path.write_text(json.dumps(record, indent=1) + "\n")
    return record


def matrix_rate(precision: str) -> float:
    """The best rate, in operations per second, of a large product in this precision."""
    rows, inner, columns = 2048, 768, 3072
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}[precision]
    x, weight = ((torch.randn(size, inner) * 30).to(dtype) for size in (rows, columns))
    products = [lambda: (torch._int_mm if precision == "int8" else torch.mm)(x, weight.T)]
    if precision == "int8" and not torch.cpu._is_vnni_supported():  # there it is a plain loop
        packed = (torch.ops.onednn.qlinear_prepack(weight, None), torch.ones(columns), torch.zeros(columns).long())
        rest: tuple = (None, 1.0, 0, torch.float32, "none", [], "")
        unsigned = x.view(torch.uint8)
        products = [lambda: torch.ops.onednn.qlinear_pointwise(unsigned, 1.0, 128, *packed, *rest)]
    if precision == "fp32" and torch.backends.mkldnn.is_available():
        products.append(lambda: torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], ""))
    seconds = []
    for product in products * 15:
        start = time.perf_counter()
        product()[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * rows * inner * columns / min(seconds)


def in_fresh_process(function: Callable, *arguments: Any) -> Any:
    os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_quietly, function, *arguments).result()


def compare(
    title: str, entries: dict[str, tuple[Callable[[Workload], float], Workload]], rounds: int, rates: dict[str, float]
) -> list[dict[str, Any]]:
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in entries}
    for _ in range(rounds):
        for name, (contender, work) in entries.items():
            runs[name].append(in_fresh_process(with_peak_memory, contender, work))
            print(f"{title}: {name}: {runs[name][-1][0]:,.0f} tokens/s", file=sys.stderr, flush=True)
    results, best = [], "bf16" if "bf16" in rates else "fp32"
    for name, measured in runs.items():
        speeds, peaks = zip(*measured, strict=True)
        precision = "int8" if "int8" in name else "fp32" if "fp32" in name or "defaults" in name else best
        flops = statistics.median(speeds) * FLOPS_PER_TOKEN * (3 if title.startswith("Fine-tuning") else 1)
        results.append(
            {
                "task": title,
                "contender": name,
                "tokens_per_second": round(statistics.median(speeds), 1),
                "rounds": [round(speed, 1) for speed in speeds],
                "peak_gb": round(max(peaks), 2),
                "share_of_rate": round(flops / rates[precision], 3),
            }
        )
    return results


def with_peak_memory(contender: Callable[[Workload], float], work: Workload) -> tuple[float, float]:
    return contender(work), peak_resident_gb()


def peak_gb(device: str) -> float:
    return torch.cuda.max_memory_reserved() / 1e9 if device == "cuda" else peak_resident_gb()


def peak_resident_gb() -> float:
    # Not getrusage on Linux, where a new process inherits its parent's peak.
    if sys.platform == "linux" and (peak := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())):
        return int(peak[1]) * 1024 / 1e9
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def _quietly(function: Callable, *arguments: Any) -> Any:
    warnings.simplefilter("ignore")
    return function(*arguments)
