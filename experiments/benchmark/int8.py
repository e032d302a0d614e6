"""`make benchmark-int8`: the test accuracy of BERT-base classifiers in fp32 and in int8, by the command line alone."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from ..report.markdown import table
from ..runner import records
from ..runner.machine import commit, hardware

DATASETS, PRECISIONS = ("trec", "sst5"), ("fp32", "int8")
EPOCHS = 3


def minibert(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "minibert", *map(str, arguments), "--device", "cpu", "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def as_table(done: list[records.Record]) -> str:
    rows = [["Dataset", "Processor", "Epochs", "Test texts", *PRECISIONS, "int8 less fp32"]]
    for run in {(each["dataset"], each["hardware"]): each for each in done}.values():
        scores = [f"{100 * run[precision]:.2f}" for precision in PRECISIONS]
        change = f"{100 * (run['int8'] - run['fp32']):+.2f}"
        rows.append([run["dataset"], run["hardware"], str(run["epochs"]), f"{run['rows']:,}", *scores, change])
    return table(rows, aligned=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=lambda text: text.replace(",", " ").split(), default=DATASETS)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--records", type=Path, help="default: int8.jsonl in that folder")
    args = parser.parse_args()
    path = args.records or args.out / "int8.jsonl"
    for dataset in args.datasets:
        folder = args.out / dataset
        minibert("train", dataset, "--out", folder, "--epochs", EPOCHS, "--lr", 2e-5, "--head-lr", 2e-5, "--resume")
        scores = {name: minibert("evaluate", folder, dataset, "--precision", name) for name in PRECISIONS}
        run = {"dataset": dataset, "epochs": EPOCHS, "rows": scores["fp32"]["rows"]}
        run |= {name: each["accuracy"] for name, each in scores.items()}
        records.append(path, run | {"hardware": hardware("cpu"), "commit": commit()})
    print(as_table(records.read(path)))


if __name__ == "__main__":
    main()
