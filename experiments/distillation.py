"""`make study-distill`: a teacher, its student, and the same student trained alone. It goes on where it was stopped."""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

from minibert import Classifier, distill

from .papers.scales import TINY
from .report.markdown import table
from .runner import records
from .runner.machine import commit, hardware
from .runner.records import Record
from .runner.samples import dataset
from .runner.speaking import exit_status, say

READING: dict[str, dict[str, Any]] = {"trec": {}, "reuters": {"max_length": 128}}
ROLES = ("teacher", "student", "alone")


def train(name: str, args: argparse.Namespace) -> dict[str, Path]:
    data, work = dataset(name), args.out / f"{name}-{Path(args.teacher).name}-{args.rows or 'all'}"
    folders = {role: work / role for role in ROLES}
    texts, labels = (column[: args.rows] for column in data.train)
    options = {"device": args.device, **READING[name]}
    for role, folder in folders.items():
        if (folder / "config.json").exists() and not (folder / "resume").exists():
            continue
        say(f"{name}: {role}")
        run: dict[str, Any] = {"dev": data.dev, "out": folder, "resume": True}
        if role == "student":
            distill(folders["teacher"], texts, labels, model=TINY, **options, **run)
        else:
            model = args.teacher if role == "teacher" else TINY
            Classifier(model, multi_label=data.multi_label, **options).fit(texts, labels, **run)
    return folders


def measure(name: str, folder: Path, device: str) -> Record:
    model, test = Classifier.load(folder, device=device, quiet=True), dataset(name).test
    model.predict(test.texts[:64])  # which readies the weights
    started = time.perf_counter()
    score = model.score(*test)
    speed = len(test.texts) / (time.perf_counter() - started)
    sizes = {"megabytes": round((folder / "model.safetensors").stat().st_size / 1e6, 1), "settings": model.recipe_}
    assert model.dev_scores_
    return {"dev": model.dev_scores_["micro_f1"], "test": score, "texts_per_second": round(speed, 1), **sizes}


def rows(done: list[Record]) -> list[list[str]]:
    table = [["Dataset", "Model", "Dev", "Test", "Of the gap", "Size", "Texts a second"]]
    for record in {(each["dataset"], each["teacher_model"], each["train_rows"]): each for each in done}.values():
        gap = record["teacher"]["test"] - record["alone"]["test"]
        won = f"{(record['student']['test'] - record['alone']['test']) / gap:.0%}" if gap > 0 else ""
        names = [f"The teacher, {Path(record['teacher_model']).name}", "Its student, BERT tiny", "BERT tiny alone"]
        for role, title in zip(ROLES, names, strict=True):
            dev, test, speed, size = map(record[role].get, ("dev", "test", "texts_per_second", "megabytes"))
            scores = [f"{100 * dev:.1f}", f"{100 * test:.1f}", won * (role == "student")]
            data = f"{record['dataset']}, {record['train_rows']:,} rows"
            table.append([data, title, *scores, f"{size:.0f} MB", f"{speed:,.0f}"])
    return table


def study(args: argparse.Namespace) -> None:
    for name in args.datasets:
        results = {role: measure(name, folder, args.device) for role, folder in train(name, args).items()}
        count = len(dataset(name).train.texts[: args.rows])
        about = {"dataset": name, "teacher_model": args.teacher, "train_rows": count}
        records.append(args.records, about | results | {"hardware": hardware(args.device), "commit": commit()})
    print(table(rows(records.read(args.records))))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.distillation", description=__doc__)
    parser.add_argument("--datasets", type=lambda text: text.replace(",", " ").split(), default=list(READING))
    parser.add_argument("--teacher", default="bert-base-uncased")
    parser.add_argument("--rows", type=int, help="train on only the first so many rows")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--out", type=Path, default=Path("runs/distillation"), help="for the models")
    parser.add_argument("--records", type=Path, help="default: distillation.jsonl in that folder")
    args = parser.parse_args(argv)
    args.records = args.records or args.out / "distillation.jsonl"
    if unknown := set(args.datasets) - set(READING):
        parser.error(f"no dataset {min(unknown)!r}: choose among {', '.join(READING)}")
    return exit_status(study, args)


if __name__ == "__main__":
    sys.exit(main())
