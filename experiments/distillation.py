"""`make study-distill`: a teacher, its student, and the same student trained alone. It goes on where it was stopped."""

import argparse
import sys
import time
from pathlib import Path

from minibert import Classifier, distill

from .papers.scales import TINY, Options
from .report.markdown import Rows, table
from .runner import records
from .runner.arguments import parse_with_output, some_of
from .runner.machine import provenance
from .runner.records import Record
from .runner.samples import Split, dataset
from .runner.speaking import exit_status, say

DATASET_OPTIONS: dict[str, Options] = {"trec": {}, "reuters": {"max_length": 128}}
ROLES = ("teacher", "student", "alone")


def train(name: str, args: argparse.Namespace) -> dict[str, Path]:
    """Trains those of the three models that are not finished, and returns each role's folder."""
    data = dataset(name)
    texts, labels = Split(*data.train).first(args.rows)
    work = args.out / f"{name}-{Path(args.teacher).name}-{args.rows or 'all'}"
    folders = {role: work / role for role in ROLES}
    options = {"device": args.device, **DATASET_OPTIONS[name]}
    for role, folder in folders.items():
        is_finished = (folder / "config.json").exists() and not (folder / "resume").exists()
        if is_finished:
            continue
        say(f"{name}: {role}")
        if role == "student":
            distill(folders["teacher"], texts, labels, model=TINY, dev=data.dev, out=folder, resume=True, **options)
        else:
            model = args.teacher if role == "teacher" else TINY
            classifier = Classifier(model, multi_label=data.multi_label, **options)
            classifier.fit(texts, labels, dev=data.dev, out=folder, resume=True)
    return folders


def measure(name: str, folder: Path, device: str) -> Record:
    test = dataset(name).test
    model = Classifier.load(folder, device=device, quiet=True)
    model.predict(test.texts[:64])  # The first call prepares the weights, and is not timed.
    started = time.perf_counter()
    score = model.score(test.texts, test.labels)
    seconds = time.perf_counter() - started
    assert model.dev_scores_
    return {
        "dev": model.dev_scores_["micro_f1"],
        "test": score,
        "texts_per_second": round(len(test.texts) / seconds, 1),
        "megabytes": round((folder / "model.safetensors").stat().st_size / 1e6, 1),
        "settings": model.recipe_,
    }


def rows(done: list[Record]) -> Rows:
    lines = [["Dataset", "Model", "Dev", "Test", "Of the gap", "Size", "Texts a second"]]
    newest = {(record["dataset"], record["teacher_model"], record["train_rows"]): record for record in done}
    for record in newest.values():
        data = f"{record['dataset']}, {record['train_rows']:,} rows"
        titles = [f"The teacher, {Path(record['teacher_model']).name}", "Its student, BERT tiny", "BERT tiny alone"]
        gap = record["teacher"]["test"] - record["alone"]["test"]
        gain = record["student"]["test"] - record["alone"]["test"]
        for role, title in zip(ROLES, titles, strict=True):
            result = record[role]
            scores = [f"{100 * result[split]:.1f}" for split in ("dev", "test")]
            share_of_gap = f"{gain / gap:.0%}" if role == "student" and gap > 0 else ""
            costs = [f"{result['megabytes']:.0f} MB", f"{result['texts_per_second']:,.0f}"]
            lines.append([data, title, *scores, share_of_gap, *costs])
    return lines


def study(args: argparse.Namespace) -> None:
    for name in args.datasets:
        folders = train(name, args)
        results = {role: measure(name, folder, args.device) for role, folder in folders.items()}
        train_rows = len(dataset(name).train.texts[: args.rows])
        about = {"dataset": name, "teacher_model": args.teacher, "train_rows": train_rows}
        records.append(args.records, about | results | provenance(args.device))
    print(table(rows(records.read(args.records))))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.distillation", description=__doc__)
    parser.add_argument("--datasets", type=some_of(DATASET_OPTIONS), default=list(DATASET_OPTIONS))
    parser.add_argument("--teacher", default="bert-base-uncased")
    parser.add_argument("--rows", type=int, help="train on only the first so many rows")
    parser.add_argument("--device", default="auto")
    return exit_status(study, parse_with_output(parser, argv, "runs/distillation", "distillation.jsonl"))


if __name__ == "__main__":
    sys.exit(main())
