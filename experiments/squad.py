"""Question answering on SQuAD 1.1's dev split. It goes on where it was stopped.

`published` scores someone else's model on the whole split. `training` trains on some of its articles, and scores the
others: that shows that training works, but gives no figure that can be compared with a published one.
"""

import argparse
import json
import sys
from collections.abc import Iterable

import numpy as np

from minibert import QuestionAnswerer

from .papers.scales import TINY
from .report.markdown import Rows, table
from .runner import records
from .runner.arguments import parse_with_output
from .runner.machine import provenance
from .runner.records import Record
from .runner.samples import Split, read_text
from .runner.speaking import exit_status, say

SOURCE = "https://rajpurkar.github.io/SQuAD-explorer"
PUBLISHED_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
METRICS = ("exact_match", "f1")
HELD_OUT_EVERY = 6  # articles, once for dev and once for test


def read_articles() -> list[Record]:
    return json.loads(read_text("squad", "dev-v1.1.json", SOURCE))["data"]


def questions(articles: Iterable[Record]) -> Split:
    rows = Split([], [])
    for paragraph in (paragraph for article in articles for paragraph in article["paragraphs"]):
        for question in paragraph["qas"]:
            spans = [(each["answer_start"], each["answer_start"] + len(each["text"])) for each in question["answers"]]
            rows.texts.append((question["question"], paragraph["context"]))
            rows.labels.append(spans)
    return rows


def published(args: argparse.Namespace) -> Record:
    """Each article's scores are kept as soon as they are known."""
    model = args.model or PUBLISHED_MODEL
    answerer = QuestionAnswerer.load(model, device=args.device, precision="fp32")
    kept = args.out / "articles.jsonl"
    scores = []
    for article in read_articles():
        about = {"model": model, "article": article["title"]}
        done = records.matching(records.read(kept), about)
        if done is None:
            say(article["title"])
            done = about | answerer.evaluate(*questions([article]))
            records.append(kept, done)
        scores.append(done)
    sizes = [each["rows"] for each in scores]
    means = {name: float(np.average([each[name] for each in scores], weights=sizes)) for name in METRICS}
    return {"model": model, "rows": sum(sizes), **means}


def training(args: argparse.Namespace) -> Record:
    articles = read_articles()
    dev, test = articles[0::HELD_OUT_EVERY], articles[1::HELD_OUT_EVERY]
    train = questions(article for number, article in enumerate(articles) if number % HELD_OUT_EVERY > 1)
    model = args.model or TINY
    options = {"device": args.device, "precision": "fp32"}
    # One update at a rate that changes nothing leaves the new head as random as it began.
    untrained = QuestionAnswerer(model, epochs=1, lr=1e-12, head_lr=1e-12, quiet=True, **options).fit(*train.first(1))
    trained = QuestionAnswerer(model, epochs=args.epochs, **options)
    out = args.out / records.slug(f"{model} {args.epochs}")
    trained.fit(*train, dev=questions(dev), test=questions(test), out=out, resume=True)
    about = {"model": model, "train_rows": len(train.texts), "recipe": trained.recipe_}
    return about | trained.test_scores_ | {"f1_before": untrained.score(*questions(test))}


def rows(done: list[Record]) -> Rows:
    lines = [["Model", "Scored on", "Exact match", "F1", "F1 before training"]]
    if not records.matching(done, {"check": "published"}):
        lines.append([PUBLISHED_MODEL, "Not yet measured", "", "", ""])
    for record in done:
        if record["check"] == "published":
            about = [record["model"], f"All {record['rows']:,} questions"]
            before = ""
        else:
            about = [
                f"{record['model']}, trained on {record['train_rows']:,} dev questions",
                f"{record['rows']:,} others",
            ]
            before = f"{100 * record['f1_before']:.1f}"
        lines.append([*about, *(f"{100 * record[name]:.1f}" for name in METRICS), before])
    return lines


def study(args: argparse.Namespace) -> None:
    where = provenance(args.device)
    result = published(args) if args.check == "published" else training(args)
    records.append(args.records, {"check": args.check, **result, "precision": "fp32", **where})
    print(table(rows(records.read(args.records))))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.squad", description=__doc__)
    parser.add_argument("check", choices=("published", "training"))
    parser.add_argument("--model", help=f"default: {PUBLISHED_MODEL}; or for training, {TINY}")
    parser.add_argument("--epochs", type=int, help="of training; default: as minibert chooses")
    parser.add_argument("--device", default="auto")
    return exit_status(study, parse_with_output(parser, argv, "runs/squad", "squad.jsonl"))


if __name__ == "__main__":
    sys.exit(main())
