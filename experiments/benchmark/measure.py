"""What the benchmarks' commands share."""

import argparse
import json
import multiprocessing
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from ..runner.machine import commit, hardware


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


def in_fresh_process(function: Callable, *arguments: Any) -> Any:
    os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_quietly, function, *arguments).result()


def _quietly(function: Callable, *arguments: Any) -> Any:
    warnings.simplefilter("ignore")
    return function(*arguments)
