"""The commands that show how a model works, from `tokenize` to `probe`."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..api.bert import Bert
from ..api.estimator import Estimator
from ..checkpoint.reading import Checkpoint
from ..data.pages import check_page
from ..data.rows import Split
from ..data.tables import SeveralLabels
from ..errors import MinibertError
from ..study.pictures import check_picture
from ..tasks.intervals import share_interval
from ..text.by_hand import step_by_step
from ..text.coverage import warn_if_unreadable
from . import display
from .kinds import CLI_KINDS, kind_of_model, machine_options
from .predicting import model_and_data
from .sources import Reader, check_exists, is_dataset


def tokenize(args: Namespace) -> None:
    tokenizer = Checkpoint(args.model).tokenizer
    warn_if_unreadable(tokenizer, [args.text])
    steps = step_by_step(tokenizer, args.text)
    display.show(args, {"tokens": steps.tokens, "ids": steps.ids}, lambda _: display.tokenization(args.text, steps))


def fill_mask(args: Namespace) -> None:
    masks = []
    for guesses in _bert(args).fill_mask(args.text, top=args.top):
        masks.append([{"token": token, "probability": probability} for token, probability in guesses])
    display.show(args, {"masks": masks}, display.guesses)


def next_sentence(args: Namespace) -> None:
    probability = _bert(args).next_sentence(args.first, args.second)
    display.show(args, {"is_next": probability}, lambda _: f"probability that B follows A: {probability:.4f}")


def inspect(args: Namespace) -> None:
    check_page(Path(args.out), args.overwrite)
    checkpoint = Checkpoint(args.model)
    holder: type[Estimator] | type[Bert] = kind_of_model(checkpoint).estimator if checkpoint.head else Bert
    page = holder.load(args.model, **machine_options(args)).inspect(args.text, args.pair, layers=args.layers)
    page.save(args.out, overwrite=args.overwrite)
    display.show(args, {"out": args.out}, lambda _: f"wrote {args.out}: open it in a browser")


def explain(args: Namespace) -> None:
    kind = kind_of_model(Checkpoint(args.folder))
    kind.require("explain", "explain", remedy=": try inspect")
    options = {}
    if args.label:
        kind.require("--label", "explain", "label")
        options["label"] = args.label
    model: Any = kind.load(args)  # Not every estimator has `explain`, but this one does.
    explanation = model.explain(args.text, args.pair, **options)
    display.show(args, asdict(explanation), display.explanation)


def heads(args: Namespace) -> None:
    model, (texts, labels) = model_and_data(args, Checkpoint(args.folder))
    importance = model.head_importance(texts, labels)  # [layers, heads]
    display.show(args, {"importance": importance.tolist()}, display.importance)


def probe(args: Namespace) -> None:
    if args.out:
        check_picture(Path(args.out), args.overwrite)
    reader = Reader.for_model(args, Checkpoint(args.model))
    reader.multi_label = False  # A probe learns one label for each text, whatever the model does.
    if args.tags and args.separator:
        raise MinibertError("--tags reads fields with tabs or spaces between, and takes no --separator")
    texts, labels = _rows_to_probe(reader, args.data, "train")
    test = None
    if args.test or is_dataset(args.data):
        test = _rows_to_probe(reader, args.test or args.data, "test")
    bert = _bert(args)
    reader.tell_columns()
    result = bert.probe(texts, labels, test=test, limit=args.limit, seed=args.seed)
    if args.out:
        result.save(args.out, overwrite=args.overwrite)
    intervals = {
        "accuracy": [share_interval(score, result.held_out) for score in result.accuracy],
        "control": [share_interval(score, result.held_out) for score in result.control],
        "majority_baseline": share_interval(result.majority_baseline, result.held_out),
    }
    display.show(args, asdict(result) | {"intervals": intervals}, display.probe)


def _rows_to_probe(reader: Reader, name: str, split: str) -> Split:
    """A probe learns a tag for each word, or one label for each text."""
    if reader.args.tags or reader.looks_tagged(name):
        return CLI_KINDS["tag"].labelled(reader, name, split)
    check_exists(name, reader.args)
    advice = "or, for a word and its tag on each line, give --tags"
    try:
        return CLI_KINDS["classify"].labelled(reader, name, split)
    except SeveralLabels as error:
        raise MinibertError(f"{error.cause}: a probe takes one; {advice}") from error
    except MinibertError as error:
        raise MinibertError(f"{error}; {advice}") from error


def _bert(args: Namespace) -> Bert:
    return Bert.load(args.model, **machine_options(args))
