"""The commands and their flags. A training flag that is not given is left out, so the library's default holds."""

import argparse
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from .. import Classifier, __version__, post_train
from ..checkpoint.hub import DEFAULT_MODEL, SHORT_NAMES
from ..data.datasets import DATASETS
from ..engine.runtime import PRECISIONS
from ..model.heads import POOLINGS
from ..post_training import OBJECTIVES
from ..tasks.decisions import TUNINGS
from ..text.auxiliary import AUX_FORMS
from ..text.sequences import LONG_MODES
from . import commands
from .sources import file_flags

DATA_HELP = f"a file, a folder per class, - for standard input, or a dataset: {', '.join(DATASETS)}"
MODEL_HELP = f"a folder, a hub id, or one of {', '.join(SHORT_NAMES)}"
SWITCH = argparse.BooleanOptionalAction


class Parser(argparse.ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Each command refuses what it does not know itself, so that the error points to the help with its flags."""
        known, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return known, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"minibert: error: {message} (see {self.prog} --help)\n")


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

    train = command("train", commands.train, "fine-tune a classifier", _data, _classifier, file_flags, _machine)
    train.add_argument("--dev", metavar="FILE", help="rows on which the best epoch is chosen")
    train.add_argument("--test", metavar="FILE", help="rows that are scored once, at the end")

    command("evaluate", commands.evaluate, "score a classifier", _folder, _data, _deciding, file_flags, _machine)

    predict = command("predict", commands.predict, "label texts", _folder, _deciding, file_flags, _machine)
    predict.add_argument("data", metavar="DATA", nargs="?", help=DATA_HELP)
    predict.add_argument("--text", nargs="+", action="extend", help="texts to label, in place of DATA")
    predict.add_argument("--id-column", metavar="NAME", help="copied to the output (default: id)")
    predict.add_argument("--out", metavar="FILE", help="write to a .csv, .tsv or .jsonl file")
    predict.add_argument("--overwrite", action="store_true", help="replace that file")

    post = command("post-train", commands.post_train, "go on pre-training, on your own texts", file_flags, _machine)
    post.add_argument("data", metavar="CORPUS", help="a text file with one document per line, a table, or a dataset")
    _training(post, post_train)("--objective", "masked tokens, or next sentences too", choices=OBJECTIVES)
    post.add_argument(
        "--exclude", metavar="DATA", help="leave out texts that are in this file, or dataset's test split"
    )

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
    page.add_argument("--overwrite", action="store_true", help="replace that file")

    explain = command("explain", commands.explain, "show which words decide a prediction", _folder, _text, _machine)
    explain.add_argument("--label", help="the label to explain (default: the best)")

    command("heads", commands.heads, "rank a classifier's attention heads", _folder, _data, file_flags, _machine)
    return parser


def _folder(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a trained classifier")


def _data(parser: Parser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)


def _model(parser: Parser) -> None:
    parser.add_argument("--model", default=DEFAULT_MODEL, metavar="NAME", help=f"{MODEL_HELP} (default: the first)")


def _text(parser: Parser) -> None:
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--pair", metavar="TEXT", help="a second text, read as sentence B")


def _output(parser: Parser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print JSON in place of tables")
    group.add_argument("--quiet", action="store_true", help="print no progress; warnings remain")


def _machine(parser: Parser) -> None:
    group = parser.add_argument_group("machine")
    group.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    group.add_argument("--precision", choices=(*PRECISIONS, "int8"), help="int8 is for prediction on a CPU")


def _label_words(add: Callable) -> None:
    summary = "the words for a label under aa and awa; may be repeated"
    add("--label-word", dest="label_words", type=assignment, action="append", metavar="LABEL=WORDS", help=summary)


def _deciding(parser: Parser) -> None:
    parser.add_argument("--threshold", type=float, metavar="X", help="multi-label: in place of the saved thresholds")
    _label_words(parser.add_argument)


def _options(parser: argparse.ArgumentParser, title: str, function: Callable) -> Callable[..., None]:
    """Returns a function that adds a flag for one of `function`'s parameters."""
    group, parameters = parser.add_argument_group(title), inspect.signature(function).parameters

    def add(flag: str, summary: str, **settings: Any) -> None:
        default = parameters[flag[2:].replace("-", "_")].default
        shown = "" if default is None or default is False else f" (default: {default})"
        if settings.get("type") in (int, float):
            settings["metavar"] = "N" if settings["type"] is int else "X"
        group.add_argument(flag, default=argparse.SUPPRESS, help=summary + shown, **settings)

    return add


def _training(parser: argparse.ArgumentParser, function: Callable) -> Callable[..., None]:
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the model")
    parser.add_argument("--resume", action="store_true", help="go on with a stopped run in that folder")
    parser.add_argument("--overwrite", action="store_true", help="replace the model or the stopped run in that folder")
    add = _options(parser, "training", function)
    add("--model", MODEL_HELP, metavar="NAME")
    add("--epochs", "passes over the data", type=int)
    add("--batch-size", "examples in a batch, over all processes", type=int)
    add("--lr", "the peak learning rate", type=float)
    add("--max-length", "tokens in a sequence, at most the model's 512", type=int)
    add("--seed", "for every random choice", type=int)
    add("--accumulate", "batches per update", type=int)
    add("--gradient-checkpointing", "use less memory, and a third more time", action="store_true")
    add("--compile", "use torch.compile on CUDA (default: in long runs); if not, no CUDA graphs either", action=SWITCH)
    return add


def _classifier(parser: Parser) -> None:
    add = _training(parser, Classifier)
    add("--dev-share", "the share of rows cut off as dev, when there is no --dev", type=float)
    add("--patience", "stop after this many epochs with no better dev score", type=int)
    add("--dropout", "in place of the model's own rate", type=float)
    add("--class-weights", "balanced, or weights as in spam=3,ham=1", type=weights, metavar="WEIGHTS")
    add("--pooling", "the vector that stands for a sequence", choices=POOLINGS)
    add("--long", "what to read of a text that is too long", choices=LONG_MODES)
    add("--max-windows", "windows per document", type=int)

    add = _options(parser, "auxiliary sentences (BERT4TC)", Classifier)
    add("--aux", "a question, each label, or each label in a template", choices=AUX_FORMS)
    add("--question", "for aq", metavar="TEXT")
    add("--template", "for awa", metavar="TEXT")
    add("--negatives", "aa and awa: train on this many wrong labels per text, not on all", type=int)
    _label_words(parser.add_argument)

    add = _options(parser, "several labels per text (DocBERT)", Classifier)
    add("--multi-label", "a cell holds any number of labels, separated by commas", action="store_true")
    add("--threshold", "a number, or tune or per-label to choose on dev", type=threshold, metavar="X")
    add("--head-lr", "the output layer's learning rate (default: higher if multi-label, else --lr)", type=float)
    add("--prior-bias", "start the output bias at the labels' log-odds (default: if multi-label)", action=SWITCH)
