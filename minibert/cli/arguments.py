"""The commands and their flags. A training flag that is not given is left out, so the library's default holds."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any, NoReturn

from .. import __version__
from ..api.distillation import DistillOptions
from ..api.pretraining import PostTrainingOptions, PretrainingOptions
from ..checkpoint.hub import DEFAULT_MODEL
from ..data.datasets import DATASETS
from ..errors import flag, printable
from ..model.heads import POOLINGS
from ..tasks.classification import TUNINGS, ClassifierOptions
from ..tasks.kinds import KINDS
from ..training.options import MODEL_HELP, RunOptions
from . import commands, predicting
from .models import ESTIMATORS
from .sources import file_flags

DATA_HELP = f"a file, a folder per class, - for standard input, or a dataset: {', '.join(DATASETS)}"
MACHINE = ("device", "precision")


class Parser(argparse.ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Each command refuses what it does not know itself, so that the error points to the help with its flags."""
        known, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return known, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"minibert: error: {printable(message)} (see {self.prog} --help)\n")


def assignment(text: str) -> tuple[str, str]:
    label, equals, value = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected LABEL=VALUE, not {text!r}")
    return label, value


def weights(text: str) -> str | dict[str, float]:
    return text if text == "balanced" else {label: float(value) for label, value in map(assignment, text.split(","))}


def threshold(text: str) -> str | float:
    return text if text in TUNINGS else float(text)


def build_parser() -> Parser:
    # No abbreviations: a script that used one would break when a new flag made it ambiguous.
    parser = Parser(prog="minibert", description="BERT from scratch: fine-tune it, and study it.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"minibert {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable, summary: str, *groups: Callable) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(run=run)
        for add in (*groups, _output):
            add(sub)
        return sub

    summary, options = (
        "fine-tune a classifier, a regressor or a tagger",
        _training(*(kind.options for kind in KINDS.values())),
    )
    train = command("train", commands.train, summary, _data, options, file_flags, _machine)
    train.add_argument(
        "--task", choices=ESTIMATORS, help="a label per text (default), a number per text, or a tag per word"
    )
    _held_out(train)

    summary = "score a trained model"
    evaluate = command("evaluate", commands.evaluate, summary, _folder, _data, _deciding, file_flags, _machine)
    evaluate.add_argument("--report", metavar="FILE", help="also write an HTML page of the scores and the mistakes")
    evaluate.add_argument("--overwrite", action="store_true", help="replace that file")

    predict = command(
        "predict", predicting.predict, "label, score or tag texts", _folder, _deciding, file_flags, _machine
    )
    predict.add_argument("data", metavar="DATA", nargs="?", help=DATA_HELP)
    predict.add_argument("--text", nargs="+", action="extend", help="texts, in place of DATA")
    predict.add_argument("--pair", nargs="+", action="extend", metavar="TEXT", help="a second text for each --text")
    predict.add_argument("--id-column", metavar="NAME", help="copied to the output (default: id)")
    predict.add_argument("--min-score", type=float, metavar="P", help="leave less certain rows unanswered")
    predict.add_argument("--out", metavar="FILE", help="write to a .csv, .tsv or .jsonl file, with the input's columns")
    predict.add_argument("--overwrite", action="store_true", help="replace that file")

    summary = "teach a small BERT to answer as a classifier does"
    distill = command("distill", commands.distill, summary, _training(DistillOptions), _held_out, file_flags, _machine)
    distill.add_argument("teacher", metavar="TEACHER", help="a trained classifier")
    distill.add_argument("data", metavar="DATA", help=f"with or without labels: {DATA_HELP}")
    distill.add_argument("--unlabelled", metavar="FILE", help="more texts, for the teacher alone to answer")

    export = command("export", commands.export, "write a trained model as ONNX, and check it", _folder)
    export.add_argument("--out", required=True, metavar="DIR", help="the folder for the graph and its tokenizer")
    export.add_argument("--precision", choices=("fp32", "int8"), default="fp32", help="int8 is a quarter of the size")
    export.add_argument("--overwrite", action="store_true", help="replace an export there")

    embed = command("embed", commands.embed, "write a vector for each text", _data, _model, file_flags, _machine)
    embed.add_argument("--out", required=True, metavar="FILE", help="the .npy file to write, with a row per text")
    embed.add_argument("--pooling", choices=POOLINGS, help="default: the model's own, or else mean")
    embed.add_argument("--normalize", action=argparse.BooleanOptionalAction, help="to length 1 (default: as the model)")
    embed.add_argument("--overwrite", action="store_true", help="replace that file")

    post, pre = _corpus(PostTrainingOptions), _corpus(PretrainingOptions)
    command("post-train", commands.post_train, "go on pre-training, on your own texts", file_flags, _machine, post)
    command("pretrain", commands.pretrain, "pre-train a new BERT, from random weights", file_flags, _machine, pre)

    tokenize = command("tokenize", commands.tokenize, "show how a text becomes word pieces", _model)
    tokenize.add_argument("text", metavar="TEXT")

    fill = command("fill-mask", commands.fill_mask, "predict the token at each [MASK]", _model, _machine)
    fill.add_argument("text", metavar="TEXT")
    fill.add_argument("--top", type=int, default=5, metavar="N", help="guesses for each mask (default: 5)")

    follows = command("next-sentence", commands.next_sentence, "judge whether B follows A", _model, _machine)
    follows.add_argument("first", metavar="A")
    follows.add_argument("second", metavar="B")

    page = command("inspect", commands.inspect, "write a page that shows every attention head", _model, _text, _machine)
    page.add_argument("--out", required=True, metavar="FILE", help="the HTML file to write")
    page.add_argument(
        "--layers", type=_numbers, metavar="N,N", help="the layers to show, from 0 (default: as many as fit in 10 MB)"
    )
    page.add_argument("--overwrite", action="store_true", help="replace that file")

    explain = command("explain", commands.explain, "show which words decide a prediction", _folder, _text, _machine)
    explain.add_argument("--label", help="the label to explain (default: the best)")

    command("heads", commands.heads, "rank a trained model's attention heads", _folder, _data, file_flags, _machine)

    summary = "train a linear probe on each layer: for a label per text, or a tag per word"
    probe = command("probe", commands.probe, summary, _model, file_flags, _machine)
    probe.add_argument("data", metavar="DATA", help=f"a CoNLL-U or two-column file, or {DATA_HELP}")
    probe.add_argument("--test", metavar="FILE", help="rows to score (default: a fifth of DATA, or a dataset's test)")
    probe.add_argument("--tags", action="store_true", help="read a word and a tag per line, whatever the file's name")
    probe.add_argument("--limit", type=int, default=30_000, metavar="N", help="vectors on each side (default: 30000)")
    probe.add_argument("--seed", type=int, default=0, metavar="N", help="for the split and the control (default: 0)")
    probe.add_argument("--out", metavar="FILE", help="draw a chart in a .svg, .png or .pdf file")
    probe.add_argument("--overwrite", action="store_true", help="replace that file")
    return parser


def _numbers(text: str) -> list[int]:
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give numbers with commas between, such as 0,5,11, not {text!r}") from None


def _folder(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a trained model: a folder or a hub id")


def _data(parser: Parser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)


def _held_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dev", metavar="FILE", help="rows on which the best epoch is chosen")
    parser.add_argument("--test", metavar="FILE", help="rows that are scored once, at the end")


def _model(parser: Parser) -> None:
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, metavar="NAME", help=f"{MODEL_HELP.lower()}, by default the first"
    )


def _text(parser: Parser) -> None:
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--pair", metavar="TEXT", help="a second text, read as sentence B")


def _output(parser: Parser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print JSON in place of tables")
    group.add_argument("--quiet", action="store_true", help="print no progress; warnings remain")


def _machine(parser: Parser) -> None:
    _flags(parser.add_argument_group("machine"), MACHINE, RunOptions)


def _deciding(parser: Parser) -> None:
    parser.add_argument("--threshold", type=float, metavar="X", help="multi-label: in place of the saved thresholds")
    _flags(parser, ["label_words"], ClassifierOptions)


def _training(*kinds: type[RunOptions]) -> Callable:
    def add(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the model")
        parser.add_argument("--resume", action="store_true", help="go on with a stopped run in that folder")
        parser.add_argument("--overwrite", action="store_true", help="replace the model or the stopped run there")
        names = {each.name for kind in kinds for each in fields(kind)} - {*MACHINE, "quiet"}  # every command has those
        _flags(parser.add_argument_group("training"), names, *kinds)

    return add


def _corpus(options: type[RunOptions]) -> Callable:
    def add(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("data", metavar="CORPUS", help="a text file with a document per line, a table or a dataset")
        _training(options)(parser)
        parser.add_argument("--exclude", metavar="DATA", help="leave out texts in this file, or dataset's test split")

    return add


def _flags(group: Any, names: Collection[str], *kinds: type[RunOptions]) -> None:
    """A flag for each of these options, from its first declaration, with the choices of all."""
    written_otherwise: dict[str, dict[str, Any]] = {
        "label_words": {"type": assignment, "action": "append", "metavar": "LABEL=WORDS"},
        "class_weights": {"type": weights, "metavar": "balanced|LABEL=X,..."},
        "threshold": {"type": threshold, "metavar": "X"},
        "log": {"metavar": "FILE"},
    }
    declared = defaultdict(list)
    for each in (each for options in kinds for each in fields(options) if each.name in names):
        declared[each.name].append(each)
    for each, *others in declared.values():
        kind, summary = each.metadata["kind"], each.metadata["help"]
        if each.name in written_otherwise:
            settings = written_otherwise[each.name]
        elif kind is bool:
            settings = {"action": "store_true" if each.default is False else argparse.BooleanOptionalAction}
        elif "choices" in each.metadata:
            settings = {"choices": list({name: 0 for one in (each, *others) for name in one.metadata["choices"]})}
        else:
            settings = {"type": kind, "metavar": {int: "N", float: "X", str: "TEXT"}[kind]}
        shown = (
            "" if each.default is None or kind is bool or each.name == "precision" else f" (default: {each.default})"
        )
        summary = summary[0].lower() + summary[1:] + shown
        group.add_argument(flag(each.name), dest=each.name, default=argparse.SUPPRESS, help=summary, **settings)
