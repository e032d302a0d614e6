"""`make benchmark-int8`: the test accuracy of BERT-base classifiers in fp32 and in int8, by the command line alone."""

import json
import subprocess
import sys
from typing import Any

from ..report.markdown import table
from .measure import output_folder, save

EPOCHS = {"trec": 3, "sst5": 1}
PRECISIONS = ("fp32", "int8")


def minibert(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "minibert", *map(str, arguments), "--device", "cpu", "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def as_table(record: dict[str, Any]) -> str:
    rows = [["Dataset", "Epochs", "Test texts", *PRECISIONS, "int8 less fp32"]]
    for run in record["runs"]:
        scores = [f"{100 * run[precision]:.2f}" for precision in PRECISIONS]
        change = f"{100 * (run['int8'] - run['fp32']):+.2f}"
        rows.append([run["dataset"], str(run["epochs"]), f"{run['rows']:,}", *scores, change])
    return table(rows, aligned=False)


def main() -> None:
    out, runs = output_folder(__doc__), []
    for dataset, epochs in EPOCHS.items():
        minibert(
            "train", dataset, "--out", out / dataset, "--epochs", epochs, "--lr", 2e-5, "--head-lr", 2e-5, "--resume"
        )
        scores = {name: minibert("evaluate", out / dataset, dataset, "--precision", name) for name in PRECISIONS}
        accuracies = {name: each["accuracy"] for name, each in scores.items()}
        runs.append({"dataset": dataset, "epochs": epochs, "rows": scores["fp32"]["rows"], **accuracies})
    print(as_table(save(out / "int8.json", runs=runs)))


if __name__ == "__main__":
    main()
