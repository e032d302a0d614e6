"""The commands and their flags. A training flag that is not given is left out, so the library's default holds."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import Field, fields
from functools import partial
from typing import Any, NoReturn

from .. import __version__
from ..api.distillation import DistillOptions
from ..api.pretraining import PostTrainingOptions, PretrainingOptions
from ..checkpoint.hub import DEFAULT_MODEL
from ..data.datasets import DATASETS
from ..data.files import check_encoding
from ..data.tables import FORMATS
from ..errors import MinibertError, flag, printable
from ..model.heads import POOLINGS
from ..tasks.classification import TUNINGS, ClassifierOptions
from ..tasks.kinds import KINDS
from ..training.options import MODEL_HELP, RunOptions
from . import predicting, studying, training
from .kinds import CLI_KINDS, MACHINE_OPTIONS

DATA_HELP = f"a file, a folder per class, - for standard input, or a dataset: {', '.join(DATASETS)}"
METAVARS = {int: "N", float: "X", str: "TEXT"}
Add = Callable[..., Action]  # the `add_argument` of a command, or of a group in its help
Group = Callable[[ArgumentParser], None]  # adds arguments that several commands share


class Parser(ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Each command refuses what it does not know itself, so that the error points to the help with its flags."""
        known, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return known, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"minibert: error: {printable(message)} (see {self.prog} --help)\n")


def build_parser() -> Parser:
    # There are no abbreviations, since a script that used one would break when a new flag made it ambiguous.
    parser = Parser(prog="minibert", description="BERT from scratch: fine-tune it, and study it.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"minibert {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[Namespace], None], summary: str, *groups: Group) -> Add:
        """Add a command with these shared arguments. Returns its `add_argument`, for those of its own."""
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(run=run, command=subparser)
        for add_group in (*groups, _output):
            add_group(subparser)
        return subparser.add_argument

    nouns = ", ".join(kind.noun for kind in CLI_KINDS.values())
    summary = "fine-tune a model on labelled texts"
    options = partial(_training, [kind.options for kind in KINDS.values()])
    add = command("train", training.train, summary, _data, options, _files, _machine)
    add("--task", choices=CLI_KINDS, help=f"what to train: {nouns} (default: what DATA suits, or else the first)")
    _held_out(add)

    add = command("evaluate", predicting.evaluate, "score a trained model", _folder, _data, _decision, _files, _machine)
    add("--report", metavar="FILE", help="also write an HTML page of the scores and the mistakes")
    add("--overwrite", action="store_true", help="replace that file")

    add = command("predict", predicting.predict, "run a trained model on texts", _folder, _decision, _files, _machine)
    _optional_data(add, DATA_HELP)
    add("--text", nargs="+", action="extend", help="texts, in place of DATA")
    add("--pair", nargs="+", action="extend", metavar="TEXT", help="a second text for each --text")
    add("--id-column", metavar="NAME", help="copied to the output (default: id)")
    add("--min-score", type=float, metavar="P", help="leave less certain rows unanswered")
    add("--out", metavar="FILE", help="write to a .csv, .tsv or .jsonl file, with the input's columns")
    add("--overwrite", action="store_true", help="replace that file")

    summary = "teach a small BERT to answer as a classifier does"
    add = command("distill", training.distill, summary, _distilling, _files, _machine)
    add("teacher", metavar="TEACHER", help="a trained classifier")
    add("data", metavar="DATA", help=f"with or without labels: {DATA_HELP}")
    add("--unlabelled", metavar="FILE", help="more texts, for the teacher alone to answer")

    add = command("export", predicting.export, "write a model as ONNX, with a script that serves it", _vectors, _files)
    add("folder", metavar="DIR", help="a trained model or a plain encoder: a folder or a hub id")
    _optional_data(add, f"texts to check the export on: {DATA_HELP}")
    add("--out", required=True, metavar="DIR", help="the folder for the graph, its tokenizer and the script")
    add("--precision", choices=("fp32", "int8"), default="fp32", help="int8 is a quarter of the size")
    add("--overwrite", action="store_true", help="replace an export there")

    add = command("embed", predicting.embed, "write a vector for each text", _data, _model, _vectors, _files, _machine)
    add("--out", required=True, metavar="FILE", help="the .npy file to write, with a row per text")
    add("--overwrite", action="store_true", help="replace that file")

    corpus = partial(_corpus, PostTrainingOptions)
    command("post-train", training.post_train, "go on pre-training, on your own texts", _files, _machine, corpus)

    corpus = partial(_corpus, PretrainingOptions)
    command("pretrain", training.pretrain, "pre-train a new BERT, from random weights", _files, _machine, corpus)

    add = command("tokenize", studying.tokenize, "show how a text becomes word pieces", _model)
    add("text", metavar="TEXT")

    add = command("fill-mask", studying.fill_mask, "predict the token at each [MASK]", _model, _machine)
    add("text", metavar="TEXT")
    add("--top", type=int, default=5, metavar="N", help="guesses for each mask (default: 5)")

    add = command("next-sentence", studying.next_sentence, "judge whether B follows A", _model, _machine)
    add("first", metavar="A")
    add("second", metavar="B")

    add = command("inspect", studying.inspect, "write a page that shows every attention head", _model, _text, _machine)
    add("--out", required=True, metavar="FILE", help="the HTML file to write")
    add("--layers", type=numbers, metavar="N,N", help="the layers to show, from 0 (default: all heads that fit 10 MB)")
    add("--overwrite", action="store_true", help="replace that file")

    add = command("explain", studying.explain, "show which words decide a prediction", _folder, _text, _machine)
    add("--label", help="the label to explain (default: the best)")

    command("heads", studying.heads, "rank a trained model's attention heads", _folder, _data, _files, _machine)

    summary = "train a linear probe on each layer: for a label per text, or a tag per word"
    add = command("probe", studying.probe, summary, _model, _files, _machine)
    add("data", metavar="DATA", help=f"a CoNLL-U or two-column file, or {DATA_HELP}")
    add("--test", metavar="FILE", help="rows to score (default: a fifth of DATA, or a dataset's test)")
    add("--tags", action="store_true", help="read a word and a tag per line, whatever the file's name")
    add("--limit", type=int, default=30_000, metavar="N", help="vectors on each side (default: 30000)")
    add("--seed", type=int, default=0, metavar="N", help="for the split and the control (default: 0)")
    add("--out", metavar="FILE", help="draw a chart in a .svg, .png or .pdf file")
    add("--overwrite", action="store_true", help="replace that file")
    return parser


# Arguments that several commands share.


def _folder(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a trained model: a folder or a hub id")


def _data(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)


def _optional_data(add: Add, summary: str) -> None:
    # With nargs="?", Python 3.11 would take it to be left out as soon as a flag came before it.
    add("data", metavar="[DATA]", help=summary).required = False


def _held_out(add: Add) -> None:
    add("--dev", metavar="FILE", help="rows on which the best epoch is chosen")
    add("--test", metavar="FILE", help="rows that are scored once, at the end")


def _model(parser: ArgumentParser) -> None:
    summary = f"{MODEL_HELP.lower()}, by default the first"
    parser.add_argument("--model", default=DEFAULT_MODEL, metavar="NAME", help=summary)


def _vectors(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("an encoder's vectors").add_argument
    add("--pooling", choices=POOLINGS, help="default: the model's own, or else mean")
    add("--normalize", action=BooleanOptionalAction, help="to length 1 (default: as the model)")


def _text(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--pair", metavar="TEXT", help="a second text, read as sentence B")


def _files(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading files").add_argument
    usual = "default: the model's, or a usual name such as"
    add("--text-column", metavar="NAME", action="append", help=f"repeat it to join several ({usual} text or review)")
    add("--label-column", metavar="NAME", action="append", help=f"repeat it for one 0/1 per label ({usual} label)")
    add("--pair-column", metavar="NAME", action="append", help="a second text in each row")
    add("--columns", metavar="A,B", help="the names of all the columns, for a file with no header")
    add("--format", choices=FORMATS, help="default: by the file's name")
    add("--separator", type=separator, metavar="TEXT", help="between cells (default: , ; | or tab, whichever fits)")
    add("--quote", type=quote, metavar="CHARACTER", help='around cells, or none (default: ")')
    add("--encoding", type=encoding, help="such as cp1252, utf-16 or gb18030 (default: utf-8)")


def _output(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print JSON in place of tables")
    group.add_argument("--quiet", action="store_true", help="print no progress; warnings remain")


def _machine(parser: ArgumentParser) -> None:
    _option_flags(parser.add_argument_group("machine").add_argument, MACHINE_OPTIONS, [RunOptions])


def _decision(parser: ArgumentParser) -> None:
    parser.add_argument("--threshold", type=float, metavar="X", help="multi-label: in place of the saved thresholds")
    _option_flags(parser.add_argument, ["label_words"], [ClassifierOptions])


def _training(option_classes: Sequence[type[RunOptions]], parser: ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the model")
    parser.add_argument("--resume", action="store_true", help="go on with a stopped run in that folder")
    parser.add_argument("--overwrite", action="store_true", help="replace the model or the stopped run there")
    names = {option.name for options in option_classes for option in fields(options)}
    in_other_groups = {*MACHINE_OPTIONS, "quiet"}
    _option_flags(parser.add_argument_group("training").add_argument, names - in_other_groups, option_classes)


def _distilling(parser: ArgumentParser) -> None:
    _training([DistillOptions], parser)
    _held_out(parser.add_argument)


def _corpus(options: type[RunOptions], parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="CORPUS", help="a text file with a document per line, a table or a dataset")
    _training([options], parser)
    parser.add_argument("--exclude", metavar="DATA", help="leave out texts in this file, or dataset's test split")


# Flags that are made from the library's options.


def _option_flags(add: Add, names: Collection[str], option_classes: Sequence[type[RunOptions]]) -> None:
    """A flag for each named option. If several classes declare it, the first one's help is shown."""
    declarations = defaultdict(list)
    for options in option_classes:
        for option in fields(options):
            if option.name in names:
                declarations[option.name].append(option)
    for name, declared in declarations.items():
        add(flag(name), dest=name, default=SUPPRESS, help=_help(declared[0]), **_parsing(declared))


def _help(option: Field) -> str:
    summary = option.metadata["help"]
    summary = summary[0].lower() + summary[1:]
    # The precision's default is not the same in every command.
    if option.default is None or option.metadata["kind"] is bool or option.name == "precision":
        return summary
    return f"{summary} (default: {option.default})"


def _parsing(declared: list[Field]) -> dict[str, Any]:
    """The keywords of `add_argument` that say how an option's value is written."""
    option = declared[0]
    value_type = option.metadata["kind"]
    special: dict[str, dict[str, Any]] = {
        "label_words": {"type": assignment, "action": "append", "metavar": "LABEL=WORDS"},
        "class_weights": {"type": weights, "metavar": "balanced|LABEL=X,..."},
        "threshold": {"type": threshold, "metavar": "X"},
        "log": {"metavar": "FILE"},
    }
    if option.name in special:
        return special[option.name]
    if value_type is bool:
        return {"action": "store_true" if option.default is False else BooleanOptionalAction}
    if "choices" in option.metadata:
        choices = [choice for each in declared for choice in each.metadata["choices"]]
        return {"choices": list(dict.fromkeys(choices))}
    return {"type": value_type, "metavar": METAVARS[value_type]}


# From a flag's text to its value. argparse names these functions in its messages, as in "invalid threshold value".


def assignment(text: str) -> tuple[str, str]:
    label, equals, value = text.rpartition("=")
    if not equals:
        raise ArgumentTypeError(f"expected LABEL=VALUE, not {text!r}")
    return label, value


def weights(text: str) -> str | dict[str, float]:
    if text == "balanced":
        return text
    return {label: float(value) for label, value in map(assignment, text.split(","))}


def threshold(text: str) -> str | float:
    return text if text in TUNINGS else float(text)


def numbers(text: str) -> list[int]:
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"give numbers with commas between, such as 0,5,11, not {text!r}") from None


def separator(text: str) -> str:
    if not text or "\n" in text or "\r" in text:
        raise ArgumentTypeError("expected the characters between two cells, or the word tab")
    return "\t" if text.lower() in ("tab", r"\t") else text


def quote(text: str) -> str:
    if text.lower() in ("", "none"):
        return ""
    if len(text) > 1 or text in " \t\r\n,;|":
        raise ArgumentTypeError("expected one character that is no separator, or the word none")
    return text


def encoding(name: str) -> str:
    try:
        check_encoding(name)
    except MinibertError as error:
        raise ArgumentTypeError(error) from None
    return name
