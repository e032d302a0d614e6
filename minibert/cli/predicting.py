"""`minibert predict`: an answer for each row, in order, from any kind of model."""

import itertools
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..api.classifier import Classifier
from ..api.regressor import Regressor
from ..api.tagger import Entity, Tagger
from ..checkpoint.reading import Checkpoint
from ..data import predictions
from ..data.new_files import check_new_file, new_file
from ..data.rows import Row
from ..errors import MinibertError, tell, warn
from ..tasks.kinds import saved_head
from . import display, models, sources
from .streams import until_unread

Answer = dict[str, Any]
ENTITY = list(Entity.__annotations__)


def predict(args: Namespace) -> None:
    suffix = _check(args)
    checkpoint = Checkpoint(args.folder)
    reader = sources.Reader(args, checkpoint.columns, saved_head(checkpoint).kind)
    reader.tags, reader.keeps_cells = saved_head(checkpoint).outputs, bool(args.out)
    deciding = models.deciding(args, reader.task)
    rows = _typed_rows(args) if args.text else reader.to_predict(args.data or "-")
    first = list(itertools.islice(rows, 1))  # a file that cannot be read is refused before the model loads
    model = models.load(args, reader.task)
    reader.tell_columns()
    rows, ahead = itertools.tee(itertools.chain(first, rows))
    answers = ANSWERS[type(model)](model, (row.text for row in ahead), **deciding)
    results = (
        {"row": number, **({} if row.id is None else {"id": row.id}), **answer, "text": row.text, "cells": row.cells}
        for number, (answer, row) in enumerate(zip(answers, rows, strict=True), 1)
    )
    if args.out:
        with new_file(Path(args.out)) as file:
            if suffix in (".csv", ".tsv"):
                predictions.write_table(file, results, "," if suffix == ".csv" else "\t")
            else:
                predictions.write_jsonl(file, results)
        tell(f"wrote {args.out}", args.quiet)
    else:
        with until_unread():
            if args.json:
                predictions.write_jsonl(sys.stdout, results)
            else:
                sys.stdout.writelines(f"{display.prediction(result)}\n" for result in results)


def _check(args: Namespace) -> str:
    """Returns the output's suffix."""
    if args.text and args.data or not (args.text or args.data) and sys.stdin.isatty():
        raise MinibertError("give either DATA, or - for standard input, or --text")
    if args.pair and len(args.pair) != len(args.text or ()):
        raise MinibertError("--pair gives a second text for each --text, so there must be as many")
    if args.data:
        sources.check_exists(args.data, args)
    suffix = Path(args.out or "").suffix.lower()
    if args.out:
        check_new_file(Path(args.out), args.overwrite)
        if args.data and Path(args.data).resolve() == Path(args.out).resolve():
            raise MinibertError(f"{args.out} is the input too: choose another name")
        if suffix not in (".csv", ".tsv", ".jsonl") and not args.json:
            raise MinibertError(f"cannot tell what to write in {args.out}: end its name in .csv, .tsv or .jsonl")
    return suffix


def _typed_rows(args: Namespace) -> Iterator[Row]:
    if blank := sum(not text.strip() for text in args.text):
        warn(f"{blank:,} text(s) are blank, so their labels mean nothing")
    return (Row(0, text) for text in (zip(args.text, args.pair, strict=True) if args.pair else args.text))


def _labels(classifier: Classifier, texts: Iterator[Any], **deciding: Any) -> Iterator[Answer]:
    names = classifier.class_names_
    # A model that was fitted on a table of 0 and 1 answers with its columns' numbers.
    shown = {
        label: label if str(label) == name else name
        for label, name in zip(classifier.classes_.tolist(), names, strict=True)
    }
    for label, scores in classifier.stream(texts, **deciding):
        answer: Answer = {"label": label}
        if classifier.thresholds_ is not None:
            answer = {"labels": label and [shown[each] for each in label]}
        if "min_score" in deciding:
            answer["answered"] = label is not None
        yield answer | {"scores": dict(zip(names, scores.tolist(), strict=True))}


def _numbers(regressor: Regressor, texts: Iterator[Any]) -> Iterator[Answer]:
    return ({"value": value} for value in regressor.stream(texts))


def _tags(tagger: Tagger, texts: Iterator[Any]) -> Iterator[Answer]:
    for words, tags, scores, entities in tagger.stream(map(_not_a_pair, texts)):
        answer = {"words": words, "tags": tags, "scores": scores.max(axis=1).tolist()}
        yield (
            answer
            if entities is None
            else answer | {"entities": [dict(zip(ENTITY, each, strict=True)) for each in entities]}
        )


def _not_a_pair(text: Any) -> Any:
    if isinstance(text, tuple):
        raise MinibertError("a tagger reads one text in every row, and not a pair: name it with --text-column")
    return text


ANSWERS: dict[type, Any] = {Classifier: _labels, Regressor: _numbers, Tagger: _tags}
