"""One function per command, but for `predict`, which has a file of its own."""

import json
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from inspect import signature
from pathlib import Path
from typing import Any

from ..api import distillation, pretraining
from ..api.bert import Bert
from ..checkpoint.reading import Checkpoint
from ..data.datasets import DATASETS
from ..data.files import peek
from ..data.new_files import check_new_file
from ..data.rows import Split
from ..data.vectors import write_vectors
from ..errors import MinibertError, is_speaking, one_voice, tell
from ..study.pictures import check_picture
from ..tasks.kinds import KINDS, saved_head
from ..text import by_hand
from ..training.run import check_run_folder
from . import display, models, sources
from .baseline import baseline
from .streams import until_unread


@one_voice()
def train(args: Namespace) -> None:
    check_run_folder(args.out, args.resume, args.overwrite)
    reader = sources.Reader(args)
    reader.task = task = args.task or ("tag" if reader.looks_tagged(args.data) else "classify")
    options = models.options(args, task)
    start = Checkpoint(options["model"]) if "model" in options and options.get("warm_start") is not False else None
    reader.columns = start.columns if start and start.head and start.head.kind == task else {}
    aux = options.get("aux") or start and start.ours.get("input", {}).get("aux")
    if options.get("label_words") and aux not in ("aa", "awa"):
        raise MinibertError("--label-word applies only with --aux aa or awa")
    splits: dict[str, Any] = {}
    if task == "classify" and (dataset := sources.dataset(args.data, args)):
        splits = {"train": dataset.train, "test": dataset.test} | ({} if "dev_share" in args else {"dev": dataset.dev})
        options["label_words"] = dataset.label_words | options.get("label_words", {})
        options = {"multi_label": dataset.multi_label or None} | options
    elif task == "classify":
        options = {"multi_label": reader.has_column_per_label or None, "label_words": {}} | options
    if (multi_label := options.get("multi_label")) is None:
        multi_label = task == "classify" and start and start.is_multi_label
    for split, name in (("train", None if splits else args.data), ("dev", args.dev), ("test", args.test)):
        if name:
            splits[split] = reader.labelled(name, bool(multi_label), split)
    model, rows = models.ESTIMATORS[task](**options), splits.pop("train")
    model.fit(*rows, **splits, **_folder(args), on_step=reader.tell_columns, columns=reader.columns)
    linear = baseline(model, task, rows, splits.get("dev")) if is_speaking() else None
    _show(args, _trained(args, model) | {"baseline": linear}, display.training)


@one_voice()
def distill(args: Namespace) -> None:
    check_run_folder(args.out, args.resume, args.overwrite)
    saved_head(checkpoint := Checkpoint(args.teacher), KINDS["classify"])
    reader, splits = sources.Reader(args, checkpoint.columns), {}
    if dataset := sources.dataset(args.data, args):
        splits = {"test": dataset.test} | ({} if "dev_share" in args else {"dev": dataset.dev})
    for split, name in (("dev", args.dev), ("test", args.test)):
        if name:
            splits[split] = reader.labelled(name, checkpoint.is_multi_label)
    texts, labels, unlabelled = reader.partly_labelled(args.data, checkpoint.is_multi_label)
    unlabelled += [row.text for row in reader.rows(args.unlabelled, "train")] if args.unlabelled else []
    reader.tell_columns()
    options: dict[str, Any] = _options_for(distillation.distill, args) | splits | {"unlabelled": unlabelled}
    _show(args, _trained(args, distillation.distill(texts=texts, labels=labels, **options)), display.training)


def evaluate(args: Namespace) -> None:
    deciding = models.deciding(args, saved_head(Checkpoint(args.folder)).kind)
    if args.report:
        if Path(args.report).suffix.lower() not in (".html", ".htm"):
            raise MinibertError(f"the report is a page for a browser: end {args.report} in .html")
        check_new_file(Path(args.report), args.overwrite)
    model, data = _model_and_data(args)
    if not args.report:
        return _show(args, model.evaluate(*data, **deciding), display.evaluation)
    (report := model.report(*data, **deciding)).save(args.report, overwrite=args.overwrite)
    _show(args, report.scores, display.evaluation)
    tell(f"wrote {args.report}: open it in a browser", args.quiet)


def export(args: Namespace) -> None:
    model = models.ESTIMATORS[saved_head(Checkpoint(args.folder)).kind].load(args.folder, device="cpu")
    _show(args, model.export(args.out, precision=args.precision, overwrite=args.overwrite), display.export)


def embed(args: Namespace) -> None:
    if Path(args.out).suffix.lower() != ".npy":
        raise MinibertError(f"the vectors are written as NumPy's array: end {args.out} in .npy")
    check_new_file(Path(args.out), args.overwrite)
    reader = sources.Reader(args, (checkpoint := Checkpoint(args.model)).columns)
    _, rows = peek(reader.to_predict(args.data), 1)  # a file that cannot be read is refused before the model loads
    bert = _bert(args)
    reader.tell_columns()
    vectors = bert.stream((row.text for row in rows), pooling=args.pooling, normalize=args.normalize)
    width = checkpoint.config.hidden_size
    result = {"out": args.out, "rows": write_vectors(Path(args.out), vectors, width), "size": width}
    _show(args, result, lambda result: f"wrote {result['rows']:,} vectors of {width} numbers to {args.out}")


def post_train(args: Namespace) -> None:
    _train_on_corpus(pretraining.post_train, args)


def pretrain(args: Namespace) -> None:
    _train_on_corpus(pretraining.pretrain, args)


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
    check_new_file(Path(args.out), args.overwrite)
    head = Checkpoint(args.model).head
    model = models.ESTIMATORS[head.kind].load(args.model, **models.machine(args)) if head else _bert(args)
    model.inspect(args.text, args.pair, layers=args.layers).save(args.out, overwrite=args.overwrite)
    _show(args, {"out": args.out}, lambda result: f"wrote {result['out']}: open it in a browser")


def explain(args: Namespace) -> None:
    task = saved_head(Checkpoint(args.folder)).kind
    if task == "tag":
        raise MinibertError("explain is for one answer to a whole text, and a tagger gives one per word: try inspect")
    if task == "regress" and args.label:
        raise MinibertError("--label is for a classifier, and this is a regressor")
    label = {"label": args.label} if args.label else {}
    _show(args, asdict(models.load(args, task).explain(args.text, args.pair, **label)), display.explanation)


def heads(args: Namespace) -> None:
    model, data = _model_and_data(args)
    _show(args, {"importance": model.head_importance(*data).tolist()}, display.importance)


def probe(args: Namespace) -> None:
    if args.out:
        check_picture(Path(args.out), args.overwrite)
    reader = sources.Reader(args, Checkpoint(args.model).columns)

    def read(name: str, split: str) -> Split:
        if args.tags and args.separator:
            raise MinibertError("--tags reads fields with tabs or spaces between, and takes no --separator")
        reader.task = "tag" if args.tags or reader.looks_tagged(name) else "classify"
        if reader.task == "tag":
            return reader.labelled(name, False, split)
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


def _folder(args: Namespace) -> dict[str, Any]:
    return {"out": args.out, "resume": args.resume, "overwrite": args.overwrite}


def _trained(args: Namespace, model: Any) -> dict[str, Any]:
    return {
        "out": args.out,
        "recipe": model.recipe_,
        "history": model.history_,
        "dev": model.dev_scores_,
        "test": model.test_scores_,
    }


def _options_for(function: Callable, args: Namespace) -> dict[str, Any]:
    parameters = signature(function).parameters
    return {name: value for name, value in vars(args).items() if name in parameters and value is not None}


def _bert(args: Namespace) -> Bert:
    return Bert.load(args.model, **models.machine(args))


def _model_and_data(args: Namespace) -> tuple[Any, Split]:
    checkpoint = Checkpoint(args.folder)
    reader = sources.Reader(args, checkpoint.columns, saved_head(checkpoint).kind)
    data = reader.labelled(args.data, checkpoint.is_multi_label)
    model = models.load(args, reader.task)
    reader.tell_columns()
    return model, data


def _show(args: Namespace, result: dict[str, Any], as_text: Callable[[dict[str, Any]], str]) -> None:
    if is_speaking():
        with until_unread():
            print(json.dumps(result) if args.json else as_text(result))
