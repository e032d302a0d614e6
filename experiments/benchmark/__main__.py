"""`make benchmark`: minibert and its peers on the CPU, in alternation, on short and on long texts."""

import argparse
import sys
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import BertWordPieceTokenizer

from minibert import MinibertError

from ..runner.machine import best_precision
from . import prediction, report, training
from .measure import compare, in_fresh_process, matrix_rate, save
from .workloads import Workload, real_texts, write_base_classifier

DATASETS = {"short": "sst5", "long": "imdb"}


def takes_part(name: str) -> bool:
    if best_precision("cpu") == "bf16":
        return name != "transformers fp32"
    return name not in ("transformers bf16", "minibert fp32")  # the first is emulated, and the second is "minibert"


def training_entries(model: str, kind: str) -> dict[str, Any]:
    batch_size, steps = (24, 6) if kind == "short" else (8, 3)
    work = Workload(model, "cpu", *real_texts(DATASETS[kind], "train"), batch_size, warm_up=2, steps=steps)
    brief = replace(work, warm_up=1, steps=steps // 3)  # fp32 takes up to a minute a step
    works = {"minibert": work, "minibert fp32": brief}
    works |= {"transformers defaults": brief, "transformers bf16": work, "transformers tuned": work}
    return {name: (training.CONTENDERS[name], each) for name, each in works.items() if takes_part(name)}


def prediction_entries(model: str, kind: str) -> dict[str, Any]:
    """Whole batches taken evenly from the sorted test set, so that peers pad as little as they would on all of it."""
    batch_size, batches = (32, 8) if kind == "short" else (8, 4)
    texts = real_texts(DATASETS[kind], "test")[0]
    order = np.argsort([len(text) for text in BertWordPieceTokenizer(f"{model}/vocab.txt").encode_batch(texts)])
    starts = ((np.arange(batches) + 0.5) / batches * (len(texts) - batch_size)).astype(int)
    chosen = [texts[row] for start in starts for row in order[start : start + batch_size]]
    work = Workload(model, "cpu", chosen, [], batch_size, warm_up=batch_size)
    return {name: (contender, work) for name, contender in prediction.CONTENDERS.items() if takes_part(name)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark", description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="on short texts; long ones get half as many")
    parser.add_argument("--only", choices=("training", "prediction"))
    parser.add_argument("--texts", choices=DATASETS, nargs="+", default=list(DATASETS))
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    precisions = dict.fromkeys(["fp32", best_precision("cpu"), "int8"])
    peers = ("torch", "transformers", "onnxruntime", "openvino")
    record: dict[str, Any] = {
        "versions": {name: version(name) for name in peers},
        "matrix_rates": {precision: round(matrix_rate(precision), -9) for precision in precisions},
        "results": [],
    }

    def run(title: str, entries: dict[str, Any]) -> None:
        rounds = args.rounds if "short" in title else max(1, args.rounds // 2)
        record["results"] += compare(title, entries, rounds, record["matrix_rates"])
        record.update(save(args.out / "benchmark-cpu.json", **record))

    with tempfile.TemporaryDirectory() as scratch:
        model = in_fresh_process(write_base_classifier, Path(scratch))
        for kind in args.texts if args.only != "prediction" else ():
            run(f"Fine-tuning, {kind} texts", training_entries(model, kind))
        if args.only != "training":
            in_fresh_process(prediction.export, model)
            for kind in args.texts:
                run(f"Prediction, {kind} texts", prediction_entries(model, kind))
    print(report.tables(record))
    report.chart(record, args.out / "benchmark-cpu.svg")


if __name__ == "__main__":
    try:
        main()
    except MinibertError as error:
        sys.exit(f"error: {error}")
