"""`make benchmark-int8`: the test accuracy of BERT-base classifiers in fp32 and in int8, by the command line alone."""

import argparse
import json
import subprocess
import sys

from ..report.markdown import percent, table
from ..runner import records
from ..runner.arguments import parse_with_output, words
from ..runner.machine import provenance
from ..runner.records import Record

DATASETS = ("trec", "sst5")
PRECISIONS = ("fp32", "int8")
EPOCHS = 3


def minibert(*arguments: object) -> Record:
    """Runs a command on the CPU, and returns its JSON."""
    command = [sys.executable, "-m", "minibert", *map(str, arguments), "--device", "cpu", "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def as_table(done: list[Record]) -> str:
    rows = [["Dataset", "Processor", "Epochs", "Test texts", *PRECISIONS, "int8 less fp32"]]
    newest = {(run["dataset"], run["hardware"]): run for run in done}
    for run in newest.values():
        scores = [percent(run[precision]) for precision in PRECISIONS]
        change = f"{100 * (run['int8'] - run['fp32']):+.2f}"
        rows.append([run["dataset"], run["hardware"], str(run["epochs"]), f"{run['rows']:,}", *scores, change])
    return table(rows, aligned=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=words, default=DATASETS)
    args = parse_with_output(parser, None, "runs/benchmark", "int8.jsonl")
    for dataset in args.datasets:
        folder = args.out / dataset
        minibert("train", dataset, "--out", folder, "--epochs", EPOCHS, "--lr", 2e-5, "--head-lr", 2e-5, "--resume")
        run = {"dataset": dataset, "epochs": EPOCHS}
        for precision in PRECISIONS:
            scores = minibert("evaluate", folder, dataset, "--precision", precision)
            run["rows"] = scores["rows"]
            run[precision] = scores["accuracy"]
        records.append(args.records, run | provenance("cpu"))
    print(as_table(records.read(args.records)))


if __name__ == "__main__":
    main()
