"""`make benchmark-scale`: time and memory at 100,000 and at 1,000,000 short texts, with BERT tiny."""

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
from .measure import in_fresh_process, output_folder, save
from .memory import peak_resident_gb
from .rounds import Enough


def write_rows(path: Path, count: int) -> None:
    """TREC's questions, repeated and numbered."""
    texts, labels = load_dataset("trec").train
    rows = np.random.default_rng(0).integers(len(texts), size=count)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [("text", "label"), *((f"{texts[row]} {n}", labels[row]) for n, row in enumerate(rows))]
        )


def prepare(path: Path) -> tuple[float, float]:
    """From the file to the end of the first update."""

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
    start = time.perf_counter()
    sys.argv[1:] = ["predict", str(model), str(path), "--out", f"{path}.jsonl"]
    try:
        runpy.run_module("minibert")  # in this process, whose peak memory is what is measured
    except SystemExit as end:
        if end.code:
            raise
    return time.perf_counter() - start, peak_resident_gb()


def as_table(record: dict) -> str:
    rows = [["Rows", "Until the first update", "Its peak memory", "`predict`", "Its peak memory"]]
    for size in record["sizes"]:
        rows.append([f"{size['rows']:,}"])
        for seconds, peak in (size["prepare"], size["predict"]):
            rows[-1] += [f"{seconds:.1f} s", f"{peak:.2f} GB"]
    return table(rows, aligned=False)


def main() -> None:
    out, sizes = output_folder(__doc__), []
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        Classifier("bert-tiny", epochs=1, quiet=True).fit(*load_dataset("trec").dev, out=model)
        for count in (1000, 100_000, 1_000_000):  # the first shows what Python, PyTorch and the model take
            path = Path(scratch, f"{count}.csv")
            write_rows(path, count)
            sizes.append({"rows": count, "prepare": in_fresh_process(prepare, path)})
            sizes[-1]["predict"] = in_fresh_process(predict, model, path)
    print(as_table(save(out / "scale.json", sizes=sizes)))


if __name__ == "__main__":
    main()
