"""The commands that train: `train`, `distill`, `post-train` and `pretrain`."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from ..api import distillation, pretraining
from ..api.estimator import Estimator
from ..checkpoint.outputs import holds_model
from ..checkpoint.reading import Checkpoint
from ..data.datasets import DATASETS, Dataset
from ..data.rows import Split, select
from ..errors import MinibertError, flag, is_speaking, one_voice
from ..finetuning.models import TrainedHead
from ..tasks.kinds import KINDS, saved_head
from ..training.run import check_run_folder, check_spared
from . import display
from .baseline import baseline
from .default_model import model_for
from .kinds import CliKind, kind_of_model, kind_to_train, training_options
from .sources import Reader, check_exists

Options = dict[str, Any]  # the values of flags, by the name of their option


@one_voice()
def train(args: Namespace) -> None:
    _check_out(args)
    check_exists(args.data, args)
    start = _warm_start(args)
    kind = kind_to_train(args, start)
    options = _estimator_options(args, kind)
    reader = Reader(args)
    if start and start.head and start.head.kind == kind.name:
        reader = Reader.for_model(args, start)
    _check_label_words(options, start)

    dataset = kind.dataset(reader, args.data)
    if kind.has_classes:
        options = _with_label_options(options, reader, dataset)
        reader.multi_label = _is_multi_label(options, start)
    rows = dataset.train if dataset else kind.read_labelled(reader, args.data, "train")
    dev, test = _dev_and_test(args, kind, reader, dataset)
    options |= model_for(rows.texts, args)

    model = kind.estimator(**options).fit(
        rows.texts,
        rows.labels,
        dev=dev,
        test=test,
        out=args.out,
        resume=args.resume,
        overwrite=args.overwrite,
        on_step=reader.tell_columns,
        columns=reader.columns,
    )
    if is_speaking():
        metric = _usual_metric(kind, args.out)
        if len(model.dev_rows_):
            dev = select(rows, model.dev_rows_)
        linear = baseline(kind.train_baseline, metric, model, rows, dev, test) if kind.train_baseline else None
        result = _training_result(args, kind, model, dev, test) | {"baseline": linear}
        display.show(args, result, partial(display.training, metric=metric))


@one_voice()
def distill(args: Namespace) -> None:
    _check_out(args)
    teacher = Checkpoint(args.teacher)
    saved_head(teacher, wanted=KINDS["classify"])  # Any other model is refused before the data is read.
    kind = kind_of_model(teacher)
    reader = Reader.for_model(args, teacher)
    dataset = reader.dataset(args.data)
    dev, test = _dev_and_test(args, kind, reader, dataset)
    texts, labels, unlabelled = (*dataset.train, []) if dataset else reader.partly_labelled(args.data)
    if args.unlabelled:
        unlabelled += [row.text for row in reader.rows(args.unlabelled, "train")]
    reader.tell_columns()

    options = _options_for(distillation.distill, args)
    options |= model_for(texts, args, default=distillation.DistillOptions.model)
    options.update(unlabelled=unlabelled, dev=dev, test=test)  # The flags of these names hold only the files' names.
    student = distillation.distill(texts=texts, labels=labels, **options)
    if is_speaking():
        metric = _usual_metric(kind, args.out)
        result = _training_result(args, kind, student, dev, test)
        display.show(args, result, partial(display.training, metric=metric))


def post_train(args: Namespace) -> None:
    _train_on_corpus(pretraining.post_train, args, has_start=True)


def pretrain(args: Namespace) -> None:
    _train_on_corpus(pretraining.pretrain, args, has_start=False)


@one_voice()
def _train_on_corpus(function: Callable[..., display.Result], args: Namespace, has_start: bool) -> None:
    _check_out(args)
    reader = Reader(args)
    texts: Iterable[Any] = (row.text for row in reader.rows(args.data, "train", "dev"))
    excluded_names = [args.exclude] if args.exclude else []
    if args.data in DATASETS:  # Its test split is never trained on, and nor are that split's repeats in the others.
        excluded_names.append(args.data)
    options = _options_for(function, args)
    options["exclude"] = [row.text for name in excluded_names for row in reader.rows(name, "test")]
    if has_start:
        texts = list(texts)
        options |= model_for(texts, args)
    result = function(texts, **options, on_step=reader.tell_columns)
    if is_speaking():
        intervals = _saved_model(args.out).minibert_section["training"].get("intervals", {})
        display.show(args, result | {"intervals": intervals, "out": args.out}, display.post_training)


def _check_out(args: Namespace) -> None:
    """The starting model's folder is refused first, since --overwrite is no remedy there."""
    for name, what in (("model", "the folder of --model"), ("teacher", "the teacher's folder")):
        folder = Path(getattr(args, name, "")).expanduser()
        if name in args and holds_model(folder):
            check_spared(args.out, folder, what)
    check_run_folder(args.out, args.resume, args.overwrite)


def _estimator_options(args: Namespace, kind: CliKind) -> Options:
    """The options that flags give."""
    if foreign := kind.foreign_options(args):
        raise MinibertError(f"{flag(min(foreign))} does not apply to --task {kind.name}")
    options = {name: getattr(args, name) for name in vars(args).keys() & training_options()}
    if "label_words" in options:
        options["label_words"] = dict(options["label_words"])
    return options


def _options_for(function: Callable[..., object], args: Namespace) -> Options:
    parameters = signature(function).parameters
    return {name: value for name, value in vars(args).items() if name in parameters and value is not None}


def _warm_start(args: Namespace) -> Checkpoint | None:
    """The checkpoint whose head may be kept. Then the data is read as that head's was."""
    if "model" not in args or getattr(args, "warm_start", None) is False:
        return None
    return Checkpoint(args.model)


def _check_label_words(options: Options, start: Checkpoint | None) -> None:
    aux = options.get("aux")
    if start and not aux:
        aux = start.minibert_section.get("input", {}).get("aux")
    if "label_words" in options and aux not in ("aa", "awa"):
        raise MinibertError("--label-word applies only with --aux aa or awa")


def _with_label_options(options: Options, reader: Reader, dataset: Dataset | None) -> Options:
    """A classifier's options, with what the data implies wherever no flag says otherwise."""
    has_several_labels = dataset.multi_label if dataset else reader.has_column_per_label
    implied_words = dataset.label_words if dataset else {}
    return options | {
        "multi_label": options.get("multi_label", True if has_several_labels else None),
        "label_words": implied_words | options.get("label_words", {}),
    }


def _is_multi_label(options: Options, start: Checkpoint | None) -> bool:
    if options["multi_label"] is not None:
        return options["multi_label"]
    return start is not None and start.is_multi_label


def _dev_and_test(
    args: Namespace, kind: CliKind, reader: Reader, dataset: Dataset | None
) -> tuple[Split | None, Split | None]:
    """The rows that the flags name, or else the dataset's own."""
    dev = dataset.dev if dataset and "dev_share" not in args else None
    test = dataset.test if dataset else None
    if args.dev:
        dev = kind.labelled(reader, args.dev, "dev")
    if args.test:
        test = kind.labelled(reader, args.test, "test")
    return dev, test


def _usual_metric(kind: CliKind, out: str) -> str:
    """The metric that the trained model's `score` gives. Its folder says which task it has."""
    return TrainedHead.read(_saved_model(out), KINDS[kind.name]).task.usual_metric


def _saved_model(out: str) -> Checkpoint:
    return Checkpoint(Path(out).expanduser().absolute())


def _training_result(
    args: Namespace, kind: CliKind, model: Estimator, dev: Split | None, test: Split | None
) -> display.Result:
    return {
        "out": args.out,
        "recipe": model.recipe_,
        "history": model.history_,
        "dev": model.dev_scores_ and kind.with_intervals(model.dev_scores_, model, dev),
        "test": model.test_scores_ and kind.with_intervals(model.test_scores_, model, test),
    }
