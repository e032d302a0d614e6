"""One function per command."""

import itertools
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import asdict
from inspect import signature
from pathlib import Path
from typing import Any

from .. import post_training, pre_training
from ..bert import Bert
from ..checkpoint.reading import Checkpoint
from ..classifier import Classifier
from ..data import predictions
from ..data.datasets import DATASETS
from ..data.rows import Row
from ..data.tables import Split
from ..data.tagged import is_tagged, read_tagged
from ..errors import MinibertError, is_speaking, one_voice, tell, warn
from ..study.pictures import check_picture
from ..text import by_hand
from ..training.folder import check_run_folder
from . import display, sources
from .streams import until_unread


@one_voice()
def train(args: Namespace) -> None:
    check_run_folder(args.out, args.resume, args.overwrite)
    options = _options_for(Classifier, args)
    options["label_words"] = _label_words(args)
    if options["label_words"] and options.get("aux") not in ("aa", "awa"):
        raise MinibertError("--label-word applies only with --aux aa or awa")
    splits: dict[str, Any] = {}
    if dataset := sources.dataset(args.data, args):
        splits = {"train": dataset.train, "test": dataset.test} | ({} if "dev_share" in args else {"dev": dataset.dev})
        options["label_words"] = dataset.label_words | options["label_words"]
        options.setdefault("multi_label", dataset.multi_label)
    reader = sources.Reader(args)
    options.setdefault("multi_label", reader.has_column_per_label)
    for split, name in (("train", None if dataset else args.data), ("dev", args.dev), ("test", args.test)):
        if name:
            splits[split] = reader.labelled(name, options["multi_label"], split)
    classifier = Classifier(**options)
    texts, labels = splits.pop("train")
    folder = {"out": args.out, "resume": args.resume, "overwrite": args.overwrite}
    classifier.fit(texts, labels, **splits, **folder, on_step=reader.tell_columns, columns=reader.columns)
    result = {"out": args.out, "history": classifier.history_, "dev": classifier.dev_scores_}
    _show(args, result | {"test": classifier.test_scores_}, display.training)


def evaluate(args: Namespace) -> None:
    classifier, data = _classifier_and_data(args)
    scores = classifier.evaluate(*data, threshold=args.threshold, label_words=_label_words(args))
    _show(args, scores, display.evaluation)


def predict(args: Namespace) -> None:
    if args.text and args.data or not (args.text or args.data) and sys.stdin.isatty():
        raise MinibertError("give either DATA, or - for standard input, or --text")
    suffix = Path(args.out or "").suffix.lower()
    if args.out:
        predictions.check_new_file(Path(args.out), args.overwrite)
        if args.data and Path(args.data).resolve() == Path(args.out).resolve():
            raise MinibertError(
                f"{args.out} is the input too, and its other columns would be lost: choose another name"
            )
        if suffix not in (".csv", ".tsv", ".jsonl") and not args.json:
            raise MinibertError(f"cannot tell what to write in {args.out}: end its name in .csv, .tsv or .jsonl")
    if args.pair and len(args.pair) != len(args.text or ()):
        raise MinibertError("--pair gives a second text for each --text, so there must be as many")
    reader = sources.Reader(args, Checkpoint(args.folder).columns)
    rows = _typed_rows(args) if args.text else reader.to_predict(args.data or "-")
    first = list(itertools.islice(rows, 1))  # a file that cannot be read is refused before the model loads
    classifier = _classifier(args)
    reader.tell_columns()
    results = _predictions(classifier, itertools.chain(first, rows), args)
    if args.out:
        with predictions.new_file(Path(args.out)) as file:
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


def post_train(args: Namespace) -> None:
    _train_on_corpus(post_training.post_train, args)


def pretrain(args: Namespace) -> None:
    _train_on_corpus(pre_training.pretrain, args)


@one_voice()
def _train_on_corpus(function: Callable, args: Namespace) -> None:
    check_run_folder(args.out, args.resume, args.overwrite)
    reader = sources.Reader(args)
    texts = (row.text for row in reader.rows(args.data, "train", "dev"))
    # A dataset's own test split is never read, and its repeats in the other splits go too.
    targets = [name for name in (args.exclude, args.data if args.data in DATASETS else None) if name]
    options = _options_for(function, args)
    options["exclude"] = [row.text for name in targets for row in reader.rows(name, "test")]
    report = function(texts, **options, on_step=reader.tell_columns)
    _show(args, report | {"out": args.out}, display.post_training)


def tokenize(args: Namespace) -> None:
    tokenizer = Checkpoint(args.model).tokenizer
    ids = [tokenizer.cls, *tokenizer.encode(args.text), tokenizer.sep]
    normalized = by_hand.normalize(args.text, tokenizer.normalization)
    words = [(word, by_hand.split_pieces(word, tokenizer.ids)) for word in by_hand.split_words(normalized)]
    result = {"tokens": [tokenizer.vocabulary[index] for index in ids], "ids": ids}
    _show(args, result, lambda result: display.tokenization(args.text, normalized, words, result))


def fill_mask(args: Namespace) -> None:
    masks = _bert(args).fill_mask(args.text, top=args.top)
    named = [[{"token": token, "probability": probability} for token, probability in guesses] for guesses in masks]
    _show(args, {"masks": named}, display.guesses)


def next_sentence(args: Namespace) -> None:
    result = {"is_next": _bert(args).next_sentence(args.first, args.second)}
    _show(args, result, lambda result: f"probability that B follows A: {result['is_next']:.4f}")


def inspect(args: Namespace) -> None:
    predictions.check_new_file(Path(args.out), args.overwrite)
    is_classifier = Checkpoint(args.model).head is not None
    model = Classifier.load(args.model, **_machine(args)) if is_classifier else _bert(args)
    model.inspect(args.text, args.pair, layers=args.layers).save(args.out, overwrite=args.overwrite)
    _show(args, {"out": args.out}, lambda result: f"wrote {result['out']}: open it in a browser")


def explain(args: Namespace) -> None:
    explanation = _classifier(args).explain(args.text, args.pair, label=args.label)
    _show(args, asdict(explanation), display.explanation)


def heads(args: Namespace) -> None:
    classifier, data = _classifier_and_data(args)
    _show(args, {"importance": classifier.head_importance(*data).tolist()}, display.importance)


def probe(args: Namespace) -> None:
    if args.out:
        check_picture(Path(args.out), args.overwrite)
    reader = sources.Reader(args, Checkpoint(args.model).columns)

    def read(name: str, split: str) -> Split:
        is_table = args.format or args.columns or args.text_column or args.separator or sources.dataset(name, args)
        if args.tags and not args.separator or not is_table and is_tagged(name, args.encoding):
            return read_tagged(name, args.encoding, args.label_column and args.label_column[-1])
        if args.tags:
            raise MinibertError("--tags reads fields with tabs or spaces between, and takes no --separator")
        try:
            return reader.labelled(name, False, split)
        except MinibertError as error:
            cause = str(error).replace("train with --multi-label", "a probe takes one")
            raise MinibertError(f"{cause}; or, for a word and its tag on each line, give --tags") from error

    data = read(args.data, "train")
    test_name = args.test or (args.data if args.data in DATASETS and not Path(args.data).is_file() else None)
    test, bert = read(test_name, "test") if test_name else None, _bert(args)
    reader.tell_columns()
    result = bert.probe(*data, test=test, limit=args.limit, seed=args.seed)
    if args.out:
        result.save(args.out, overwrite=args.overwrite)
    _show(args, asdict(result), display.probe)


def _typed_rows(args: Namespace) -> Iterator[Row]:
    if blank := sum(not text.strip() for text in args.text):
        warn(f"{blank:,} text(s) are blank, so their labels mean nothing")
    return (Row(0, text) for text in (zip(args.text, args.pair, strict=True) if args.pair else args.text))


def _label_words(args: Namespace) -> dict[str, str]:
    return dict(vars(args).get("label_words", ()))


def _predictions(classifier: Classifier, rows: Iterator[Row], args: Namespace) -> Iterator[dict[str, Any]]:
    rows, ahead = itertools.tee(rows)
    results = classifier.stream((row.text for row in ahead), threshold=args.threshold, label_words=_label_words(args))
    names = classifier.class_names_
    # A model that was fitted on a table of 0 and 1 answers with its columns' numbers.
    shown = {
        label: label if str(label) == name else name
        for label, name in zip(classifier.classes_.tolist(), names, strict=True)
    }
    for number, ((label, scores), row) in enumerate(zip(results, rows, strict=True), 1):
        yield {
            "row": number,
            **({} if row.id is None else {"id": row.id}),
            **({"labels": [shown[each] for each in label]} if isinstance(label, list) else {"label": label}),
            "scores": dict(zip(names, scores.tolist(), strict=True)),
            "text": row.text,
        }


def _options_for(function: Callable, args: Namespace) -> dict[str, Any]:
    parameters = signature(function).parameters
    return {name: value for name, value in vars(args).items() if name in parameters and value is not None}


def _machine(args: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name in ("device", "precision")}


def _bert(args: Namespace) -> Bert:
    return Bert.load(args.model, **_machine(args))


def _classifier(args: Namespace) -> Classifier:
    return Classifier.load(args.folder, quiet=args.quiet, **_machine(args))


def _classifier_and_data(args: Namespace) -> tuple[Classifier, Split]:
    checkpoint = Checkpoint(args.folder)
    reader = sources.Reader(args, checkpoint.columns)
    data = reader.labelled(args.data, checkpoint.is_multi_label)
    classifier = _classifier(args)
    reader.tell_columns()
    return classifier, data


def _show(args: Namespace, result: dict[str, Any], as_text: Callable[[dict[str, Any]], str]) -> None:
    if is_speaking():
        with until_unread():
            print(json.dumps(result) if args.json else as_text(result))
