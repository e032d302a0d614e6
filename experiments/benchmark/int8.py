"""`make benchmark-int8`: what int8 does to BERT-base's test accuracy and labels: in minibert, and in ONNX graphs.

A model that is already in --out, under its dataset's name, is used as it is.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np

from minibert import Classifier

from ..report.markdown import percent, table
from ..runner import records
from ..runner.arguments import parse_with_output, words
from ..runner.machine import provenance
from ..runner.records import Record
from ..runner.samples import whole_split
from . import exports, peers, prediction, report
from .processes import in_fresh_process

DATASETS = ("trec", "demo", "sst5")
IN_PYTHON, EXPORT, PEER = CONTENDERS = ("minibert int8", "minibert export int8", "ONNX Runtime int8")
PEER_BATCH_SIZE = 32
ALONE = 60  # texts that are also answered one at a time


def train(dataset: str, folder: Path) -> None:
    if not (folder / "config.json").exists() or (folder / "resume").exists():
        command = ["minibert", "train", dataset, "--out", str(folder), "--device", "cpu", "--resume"]
        subprocess.run([sys.executable, "-m", *command], stdout=sys.stderr, check=True)


def fp32_scores(folder: Path, texts: list[str]) -> np.ndarray:
    """They are kept beside the model, since each contender is compared with them."""
    path = folder / "fp32-scores.npy"
    if not path.exists():
        np.save(path, Classifier.load(folder, device="cpu", precision="fp32").predict_proba(texts))
    return np.load(path)


def measure(name: str, dataset: str, folder: Path) -> Record:
    texts, labels = whole_split(dataset, "test")
    expected = fp32_scores(folder, texts).argmax(axis=1)
    if name == EXPORT:
        exports.write(name, str(folder))
    elif name == PEER:
        in_fresh_process(peers.export, str(folder))
    predict = prediction.predictor(name, str(folder), PEER_BATCH_SIZE)
    scores = predict(texts)  # [texts, labels]
    alone = np.concatenate([predict([text]) for text in texts[:ALONE]])

    model = Classifier.load(folder, device="cpu")
    is_right = np.array(model.class_names_) == np.array(labels, str)[:, None]  # [texts, labels]
    rows = np.arange(len(texts))
    return {
        "dataset": dataset,
        "contender": name,
        "epochs": model.recipe_["epochs"],
        "rows": len(texts),
        "fp32": float(is_right[rows, expected].mean()),
        "int8": float(is_right[rows, scores.argmax(axis=1)].mean()),
        "agreement": float(np.mean(scores.argmax(axis=1) == expected)),
        "batch_difference": float(abs(alone - scores[:ALONE]).max()),
    }


def as_table(done: list[Record]) -> str:
    """minibert's own int8. The oldest records name no contender, and are of that."""
    rows = [["Dataset", "Processor", "Epochs", "fp32", "int8"]]
    newest = {(run["dataset"], run["hardware"]): run for run in done if run.get("contender", IN_PYTHON) == IN_PYTHON}
    for run in newest.values():
        rows.append([run["dataset"], run["hardware"], str(run["epochs"]), percent(run["fp32"]), percent(run["int8"])])
    return table(rows, aligned=False)


def graphs_table(done: list[Record], timed: Record) -> str:
    """Each ONNX graph's speed; and for each dataset, its share of fp32's labels and its change of accuracy."""
    rows = [["Graph", "One text", "Batches", *DATASETS]]
    for name in prediction.GRAPHS:
        speeds = [report.speed_of(timed, task, name) for task in ("export-one-text", "export-short")]
        runs = [records.matching(done, {"dataset": dataset, "contender": name}) for dataset in DATASETS]
        cells = [f"{run['agreement']:.1%} ({100 * (run['int8'] - run['fp32']):+.1f})" if run else "" for run in runs]
        rows.append([name, *speeds, *cells])
    return table(rows, aligned=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=words, default=DATASETS)
    parser.add_argument("--contenders", choices=CONTENDERS, nargs="+", default=CONTENDERS)
    args = parse_with_output(parser, None, "runs/benchmark", "int8.jsonl")
    rows = [["Dataset", "Contender", "fp32", "int8", "Same label", "Largest change with the batch"]]
    for dataset in args.datasets:
        train(dataset, args.out / dataset)
        for name in args.contenders:
            run = measure(name, dataset, args.out / dataset)
            records.append(args.records, run | provenance("cpu"))
            shares = [percent(run[key]) for key in ("fp32", "int8", "agreement")]
            rows.append([dataset, name, *shares, f"{run['batch_difference']:.1e}"])
    print(table(rows))


if __name__ == "__main__":
    main()
