"""`make gpu-check`: is the CUDA path right, and how fast is it? Needs no network and no data."""

import argparse
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from minibert import Classifier
from minibert.fast.kernels import check_kernel, flash  # not public, but it is what is being checked
from minibert.model.attention import fused

from .workloads import made_up_texts, write_random_model

SMALL = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 1024}
HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def report(name: str, passed: bool, detail: str) -> bool:
    print(f"{'ok    ' if passed else 'FAILED'} {name}: {detail}", flush=True)
    return passed


def attempt(check: Callable[..., list[bool]], *arguments: Any) -> list[bool]:
    """A check that raises has failed, and the others still run."""
    try:
        return check(*arguments)
    except Exception:
        return [report(check.__name__, False, traceback.format_exc())]


def keyword_task(count: int) -> tuple[list[str], list[int]]:
    """The first rows of one fixed set of texts: random words, one of which gives the label away."""
    texts, labels = made_up_texts("short", 3500)
    return [f"{text} w{5 + label}" for text, label in zip(texts, labels, strict=True)][:count], labels[:count]


def fit(model: str, rows: int, on_step: Any = None, **options: Any) -> Classifier:
    settings = {"epochs": 1, "lr": 3e-4, "dev_share": 0, "device": "cuda", "quiet": True, **options}
    return Classifier(model, **settings).fit(*keyword_task(rows), on_step=on_step)


def check_kernels() -> list[bool]:
    results = []
    for precision, dtype in HALVES.items():
        for kernel in (flash, fused):
            name = f"{kernel.__name__} attention in {precision}"
            try:
                error = check_kernel(kernel, torch.device("cuda"), dtype, 64)
                results.append(report(name, True, f"output and gradient within {error:.1e} of the explicit kernel's"))
            except RuntimeError as failure:
                results.append(report(name, False, str(failure)))
    return results


def check_updates(model: str) -> list[bool]:
    """Twenty updates without dropout, on each path, against the CPU in fp32."""

    def change(**options: Any) -> torch.Tensor:
        after = fit(model, 480, dropout=0.0, lr=2e-5, **options).network.encoder.layers
        return torch.cat([parameter.detach().cpu().flatten() for parameter in after.parameters()]) - before

    start = fit(model, 24, lr=1e-30, device="cpu").network.encoder.layers
    before = torch.cat([parameter.detach().flatten() for parameter in start.parameters()])
    plain = change(device="cpu", precision="fp32")
    paths: dict[str, tuple[float, dict[str, Any]]] = {
        "fp32, graphs": (1e-3, {"precision": "fp32"}),
        "bf16, graphs": (0.05, {"precision": "bf16"}),
        "fp16, graphs": (0.01, {"precision": "fp16"}),
        "bf16, graphs, compiled": (0.05, {"precision": "bf16", "compile": True}),
        "bf16, accumulated": (0.05, {"precision": "bf16", "batch_size": 8, "accumulate": 3}),
        "bf16, checkpointed": (0.05, {"precision": "bf16", "gradient_checkpointing": True}),
    }

    def check_path(name: str, limit: float, options: dict[str, Any]) -> list[bool]:
        error = float((change(**options) - plain).norm() / plain.norm())
        return [report(f"updates in {name}", error < limit, f"within {error:.1e} of the CPU's in fp32")]

    return [passed for name, path in paths.items() for passed in attempt(check_path, name, *path)]


def check_learning(model: str) -> list[bool]:
    results = []
    texts, labels = keyword_task(3500)
    for precision in HALVES:
        accuracy = fit(model, 3000, precision=precision).score(texts[3000:], labels[3000:])
        results.append(report(f"learning in {precision}", accuracy > 0.95, f"held-out accuracy {accuracy:.3f}"))
    return results


def check_steps(model: str) -> list[bool]:
    """Profile some steps of a run that has settled."""
    profiler = torch.profiler.profile()

    def on_step(step: int, tokens: int) -> None:
        if step in (60, 70):
            profiler.start() if step == 60 else profiler.stop()

    fit(model, 24 * 72, on_step)
    calls = {event.key: event.count for event in profiler.key_averages()}
    kernels = {name for name in ("flash_fwd", "flash_bwd", "fmha") if any(name in key for key in calls)}
    replays, waits = calls.get("cudaGraphLaunch", 0), calls.get("cudaStreamSynchronize", 0)
    return [
        report("attention kernels that ran", kernels == {"flash_fwd", "flash_bwd"}, ", ".join(sorted(kernels))),
        report("CUDA graphs", replays >= 8, f"{replays} of 10 steps replayed"),
        # Once a second the progress bar reads two numbers, which may fall within these steps.
        report("host never waits in a step", waits <= 2, f"{waits} waits in 10 steps"),
    ]


def check_large(folder: Path) -> list[bool]:
    sizes = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
    model = write_random_model(folder, **sizes)
    texts = [" ".join(f"w{word}" for word in row) for row in np.random.default_rng(0).integers(5, 30522, (48, 510))]
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    Classifier(model, epochs=1, batch_size=16, dev_share=0, gradient_checkpointing=True, quiet=True).fit(
        texts, [0, 1] * 24
    )
    peak = torch.cuda.max_memory_reserved() / 1e9
    return [report("BERT-large, length 512, batch 16", peak < 16, f"{peak:.1f} GB with gradient checkpointing")]


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not torch.cuda.is_available():
        print("PyTorch finds no CUDA device, so nothing was checked", file=sys.stderr)
        return 2
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    warnings.filterwarnings("ignore", category=UserWarning, module="torch")
    with tempfile.TemporaryDirectory() as scratch:
        small = write_random_model(Path(scratch, "small"), **SMALL)
        results = check_kernels()
        for check in (check_updates, check_learning, check_steps):
            results += attempt(check, small)
        results += attempt(check_large, Path(scratch, "large"))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
