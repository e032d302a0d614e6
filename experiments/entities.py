"""A tagger's entity F1 on WNUT-17, with each sentence as a list of words, as a string, and as people would type it."""

import argparse
import re
import sys
from pathlib import Path

from minibert import Tagger

from .papers.scales import TINY
from .report.markdown import Rows, table
from .runner import bert_data, records
from .runner.arguments import parse_with_output
from .runner.machine import provenance
from .runner.records import Record
from .runner.samples import Split
from .runner.speaking import exit_status

FORMS = {"lists": "Lists of words", "strings": "Strings", "typed": "Strings, punctuation attached"}
SPLITS = {"held_out": "a tenth of train, held out", "test": "test"}
NO_SPACE_BEFORE = re.compile(r"[.,;:!?)\]}%…/'’-]+|['’](s|m|d|re|ve|ll)")
NO_SPACE_AFTER = re.compile(r"[(\[{@#$/'’-]|\w+-")


def as_strings(rows: Split, attach: bool) -> Split:
    """Each sentence as one string, with the spans of its IOB2 tags."""
    strings = Split([], [])
    for words, tags in zip(rows.texts, rows.labels, strict=True):
        text = ""
        spans: list[tuple[int, int, str]] = []
        for before, word, tag in zip(["", *words], words, tags, strict=False):
            is_attached = attach and (NO_SPACE_BEFORE.fullmatch(word) or NO_SPACE_AFTER.fullmatch(before))
            if text and not is_attached:
                text += " "
            start = spans.pop()[0] if tag.startswith("I-") else len(text)
            text += word
            if tag != "O":
                spans.append((start, len(text), tag[2:]))
        strings.texts.append(text)
        strings.labels.append(spans)
    return strings


def measure(tagger: Tagger, rows: Split) -> Record:
    forms = {"lists": rows, "strings": as_strings(rows, attach=False), "typed": as_strings(rows, attach=True)}
    return {"rows": len(rows.texts)} | {name: tagger.score(*form) for name, form in forms.items()}


def rows(done: list[Record]) -> Rows:
    lines = [["Model", "Epochs", "Sentences", *FORMS.values()]]
    for record in {record["model"]: record for record in done}.values():
        for split, title in SPLITS.items():
            scores = [f"{100 * record[split][form]:.1f}" for form in FORMS]
            sentences = f"{record[split]['rows']:,}: {title}"
            lines.append([Path(record["model"]).name, str(record["settings"]["epochs"]), sentences, *scores])
    return lines


def study(args: argparse.Namespace) -> None:
    """The held-out rows are scored too, since test has nearly all its punctuation split off, and train has not."""
    splits = bert_data.splits("wnut17")
    train, dev = splits["train"], splits["dev"]
    kept = [row for row in range(len(train.texts)) if row % 10]
    trained_on = Split([train.texts[row] for row in kept], [train.labels[row] for row in kept])
    held_out = Split(train.texts[::10], train.labels[::10])

    tagger = Tagger(args.model, epochs=args.epochs, device=args.device)
    tagger.fit(*trained_on, dev=dev, out=args.out / Path(args.model).name, resume=True)
    scores = {"held_out": measure(tagger, held_out), "test": measure(tagger, splits["test"])}
    records.append(args.records, {"model": args.model, "settings": tagger.recipe_} | scores | provenance(args.device))
    print(table(rows(records.read(args.records))))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.entities", description=__doc__)
    parser.add_argument("--model", default=TINY)
    parser.add_argument("--epochs", type=int, help="by default, as many as the library chooses")
    parser.add_argument("--device", default="auto")
    return exit_status(study, parse_with_output(parser, argv, "runs/entities", "entities.jsonl"))


if __name__ == "__main__":
    sys.exit(main())
