"""The commands that put a model to work: `evaluate`, `predict`, `embed` and `export`."""

import itertools
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ..api.bert import Bert
from ..api.estimator import Estimator
from ..checkpoint.reading import Checkpoint
from ..data.files import display_name, peek
from ..data.new_files import check_new_file, new_file
from ..data.origins import TextsWithOrigin, origin_of
from ..data.pages import check_page
from ..data.predictions import Prediction, write_jsonl, write_table
from ..data.rows import Row, Split
from ..data.vectors import write_vectors
from ..errors import MinibertError, flag, noting_warnings, printable, tell, warn
from . import display
from .kinds import CliKind, kind_of_model, machine_options
from .sources import Reader, check_exists, is_dataset
from .streams import until_unread

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def evaluate(args: Namespace) -> None:
    checkpoint = Checkpoint(args.folder)
    kind = kind_of_model(checkpoint)
    decision = _decision_options(args, kind)
    if args.report:
        check_page(Path(args.report), args.overwrite)
    model, rows = model_and_data(args, checkpoint)
    if args.report:
        report = model.report(*rows, **decision)
        report.save(args.report, overwrite=args.overwrite)
        tell(f"wrote {args.report}: open it in a browser", args.quiet)
        scores = report.scores
    else:
        scores = model.evaluate(*rows, **decision)
    display.show(args, kind.with_intervals(scores, model, rows), display.evaluation)


def model_and_data(args: Namespace, checkpoint: Checkpoint) -> tuple[Estimator, Split]:
    """The data is read first, so that a mistake in it is refused before the model loads."""
    kind = kind_of_model(checkpoint)
    reader = Reader.for_model(args, checkpoint)
    warnings: list[str] = []
    with noting_warnings(warnings):
        texts, labels = kind.labelled(reader, args.data, "test")
    model = kind.load(args)
    reader.tell_columns()
    return model, Split(_named(texts, args.data, warnings), labels)


def _named(texts: list[Any], data: str, warnings: list[str]) -> TextsWithOrigin:
    """The texts, with what a report says of their origin. A page may be passed on, so it names no folders above it."""
    last_part = Path(data).name or data
    name = f"{data}'s test split" if is_dataset(data) else display_name(last_part)
    warnings = [warning.replace(data, last_part) for warning in warnings]
    return TextsWithOrigin(texts, origin_of(texts, len(texts)).named(name, warnings))


def predict(args: Namespace) -> None:
    """An answer for each row, in order. The rows are a stream, so the input may be of any size."""
    _check_input(args)
    if args.out:
        _check_output(args)
    checkpoint = Checkpoint(args.folder)
    kind = kind_of_model(checkpoint)
    decision = _decision_options(args, kind)
    reader = Reader.for_model(args, checkpoint)
    reader.keeps_cells = bool(args.out)
    rows = _typed_rows(args) if args.text else kind.read_texts(reader, args.data or "-")
    _, rows = peek(rows, 1)  # A file that cannot be read is refused before the model loads.
    model = kind.load(args)
    reader.tell_columns()

    rows, rows_ahead = itertools.tee(rows)  # The model reads ahead of the rows that it has answered.
    records = kind.records(model, (row.text for row in rows_ahead), **decision)
    predictions = _with_rows(records, rows)
    if args.out:
        _write(predictions, args.out, kind)
        tell(f"wrote {args.out}", args.quiet)
        return
    with until_unread():
        if args.json:
            write_jsonl(sys.stdout, predictions)
        else:
            sys.stdout.writelines(_line(kind, prediction) for prediction in predictions)


def _check_input(args: Namespace) -> None:
    has_both = args.text and args.data
    has_neither = not (args.text or args.data) and sys.stdin.isatty()
    if has_both or has_neither:
        raise MinibertError("give either DATA, or - for standard input, or --text")
    if args.pair and len(args.pair) != len(args.text or ()):
        raise MinibertError("--pair gives a second text for each --text, so there must be as many")
    if args.data:
        check_exists(args.data, args)


def _check_output(args: Namespace) -> None:
    check_new_file(Path(args.out), args.overwrite)
    if args.data and Path(args.data).resolve() == Path(args.out).resolve():
        raise MinibertError(f"{args.out} is the input too: choose another name")
    if _suffix(args.out) not in (*SEPARATORS, ".jsonl") and not args.json:
        raise MinibertError(f"cannot tell what to write in {args.out}: end its name in .csv, .tsv or .jsonl")


def _typed_rows(args: Namespace) -> Iterator[Row]:
    if blank := sum(not text.strip() for text in args.text):
        warn(f"{blank:,} text(s) are blank, so their labels mean nothing")
    texts = zip(args.text, args.pair, strict=True) if args.pair else args.text
    return (Row(0, text) for text in texts)


def _with_rows(records: Iterable[Prediction], rows: Iterable[Row]) -> Iterator[Prediction]:
    for number, (record, row) in enumerate(zip(records, rows, strict=True), 1):
        identity = {"row": number} if row.id is None else {"row": number, "id": row.id}
        yield {**identity, **record, "text": row.text, "cells": row.cells}


def _write(predictions: Iterable[Prediction], name: str, kind: CliKind) -> None:
    with new_file(Path(name)) as file:
        if separator := SEPARATORS.get(_suffix(name)):
            write_table(file, predictions, separator, kind.layout)
        else:
            write_jsonl(file, predictions)


def _line(kind: CliKind, prediction: Prediction) -> str:
    cells = [prediction.get("id", prediction["row"]), *kind.cells(prediction)]
    return "\t".join(map(printable, cells)) + "\n"


def embed(args: Namespace) -> None:
    if _suffix(args.out) != ".npy":
        raise MinibertError(f"the vectors are written as NumPy's array: end {args.out} in .npy")
    check_new_file(Path(args.out), args.overwrite)
    checkpoint = Checkpoint(args.model)
    reader = Reader.for_model(args, checkpoint)
    _, rows = peek(reader.to_predict(args.data), 1)  # A file that cannot be read is refused before the model loads.
    bert = Bert.load(args.model, **machine_options(args))
    reader.tell_columns()
    vectors = bert.stream((row.text for row in rows), pooling=args.pooling, normalize=args.normalize)
    size = checkpoint.config.hidden_size
    count = write_vectors(Path(args.out), vectors, size)
    message = f"wrote {count:,} vectors of {size} numbers to {args.out}"
    display.show(args, {"out": args.out, "rows": count, "size": size}, lambda _: message)


def export(args: Namespace) -> None:
    checkpoint = Checkpoint(args.folder)
    reader = Reader.for_model(args, checkpoint)
    options = {name: getattr(args, name) for name in ("pooling", "normalize") if getattr(args, name) is not None}
    load: Callable[..., Bert | Estimator] = Bert.load
    read_texts: Callable[[Reader, str], Iterator[Row]] = Reader.to_predict
    if checkpoint.head:
        kind = kind_of_model(checkpoint)
        if options:
            raise MinibertError(f"{flag(min(options))} is for a plain encoder, and this is {kind.noun}")
        load, read_texts = kind.estimator.load, kind.read_texts
    if args.data:
        options["texts"] = [row.text for row in read_texts(reader, args.data)]
    model = load(args.folder, device="cpu", precision="fp32")
    reader.tell_columns()
    result = model.export(args.out, precision=args.precision, overwrite=args.overwrite, **options)
    display.show(args, result, display.export)


def _decision_options(args: Namespace, kind: CliKind) -> dict[str, Any]:
    """The flags that change how scores become labels. They are refused if the estimator does not take them."""
    options = {}
    for name in ("threshold", "min_score", "label_words"):
        value = getattr(args, name, None)
        if value is not None:
            kind.require(flag(name), "stream", name)
            options[name] = dict(value) if name == "label_words" else value
    return options


def _suffix(name: str) -> str:
    return Path(name).suffix.lower()
