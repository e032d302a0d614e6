"""`make benchmark-scale`: time and memory at 100,000 and at 1,000,000 short texts, with BERT tiny."""

import argparse
import contextlib
import csv
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from minibert import Classifier, load_dataset

from ..report.markdown import table
from ..runner.arguments import parse_with_output
from ..runner.records import Record, save_measurement
from .processes import in_fresh_process, peak_resident_gb
from .rounds import Enough

SIZES = (1000, 100_000, 1_000_000)  # The first shows what Python, PyTorch and the model take.


def write_rows(path: Path, count: int) -> None:
    """TREC's questions, repeated and numbered."""
    texts, labels = load_dataset("trec").train
    rows = np.random.default_rng(0).integers(len(texts), size=count)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        writer.writerows((f"{texts[row]} {number}", labels[row]) for number, row in enumerate(rows))


def prepare(path: Path) -> tuple[float, float]:
    """The seconds and the peak memory, from the file to the end of the first update."""

    def stop(*_: int) -> None:
        raise Enough

    start = time.perf_counter()
    with path.open(newline="", encoding="utf-8") as file, contextlib.suppress(Enough):
        texts, labels = [], []
        for row in csv.DictReader(file):
            texts.append(row["text"])
            labels.append(row["label"])
        Classifier("bert-tiny", quiet=True).fit(texts, labels, on_step=stop)
    return time.perf_counter() - start, peak_resident_gb()


def predict(model: Path, path: Path) -> tuple[float, float]:
    """The seconds and the peak memory of the command `predict`."""
    start = time.perf_counter()
    sys.argv[1:] = ["predict", str(model), str(path), "--out", f"{path}.jsonl"]
    try:
        runpy.run_module("minibert")  # It runs in this process, whose peak memory is what is measured.
    except SystemExit as end:
        if end.code:
            raise
    return time.perf_counter() - start, peak_resident_gb()


def as_table(record: Record) -> str:
    rows = [["Rows", "Until the first update", "Its peak memory", "`predict`", "Its peak memory"]]
    for size in record["sizes"]:
        row = [f"{size['rows']:,}"]
        for seconds, peak_gb in (size["prepare"], size["predict"]):
            row += [f"{seconds:.1f} s", f"{peak_gb:.2f} GB"]
        rows.append(row)
    return table(rows, aligned=False)


def main() -> None:
    args = parse_with_output(argparse.ArgumentParser(description=__doc__), None, "runs/benchmark")
    sizes = []
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        Classifier("bert-tiny", epochs=1, quiet=True).fit(*load_dataset("trec").dev, out=model)
        for count in SIZES:
            path = Path(scratch, f"{count}.csv")
            write_rows(path, count)
            preparing = in_fresh_process(prepare, path)
            predicting = in_fresh_process(predict, model, path)
            sizes.append({"rows": count, "prepare": preparing, "predict": predicting})
    print(as_table(save_measurement(args.out / "scale.json", sizes=sizes)))


if __name__ == "__main__":
    main()
