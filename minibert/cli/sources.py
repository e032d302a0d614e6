"""What DATA names: a user's file, or one of the datasets."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from ..data.columns import MODEL_ROLES, Columns, Names, describe
from ..data.datasets import DATASETS, Dataset, load_dataset
from ..data.files import check_encoding, display_name, suffix_of
from ..data.labels import is_blank
from ..data.rows import Row, Source
from ..data.tables import FORMATS, Split, as_labelled, read_rows, warn_of_blanks, with_numbers
from ..data.tagged import is_json, is_tagged, read_tagged
from ..errors import MinibertError, some, tell, warn


def file_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading files").add_argument
    usual = "default: the model's, or a usual name such as"
    add("--text-column", metavar="NAME", action="append", help=f"repeat it to join several ({usual} text or review)")
    add("--label-column", metavar="NAME", action="append", help=f"repeat it for one 0/1 per label ({usual} label)")
    add("--pair-column", metavar="NAME", action="append", help="a second text in each row")
    add("--columns", metavar="A,B", help="the names of all the columns, for a file with no header")
    add("--format", choices=FORMATS, help="default: by the file's name")
    add("--separator", type=separator, metavar="TEXT", help="between cells (default: , ; | or tab, whichever fits)")
    add("--quote", type=quote, default='"', metavar="CHARACTER", help='around cells, or none (default: ")')
    add("--encoding", type=encoding, default="utf-8", help="such as cp1252, utf-16 or gb18030 (default: utf-8)")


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


def dataset(name: str, args: Namespace) -> Dataset | None:
    """A folder does not hide a dataset of its name, since `--out trec` makes one. Write ./trec for the folder."""
    if name in DATASETS and not Path(name).is_file():
        found = load_dataset(name, quiet=args.quiet)
        if found.is_subset:
            warn(f"this copy of {name} is a subset, so its scores cannot be compared with published ones")
        return found
    check_exists(name, args)
    return None


def check_exists(name: str, args: Namespace) -> None:
    if name not in ("-", *DATASETS) and not Path(name).exists():
        hint = "; a text goes after --text" if "text" in args else ""
        raise MinibertError(f"{name} is not a file, nor one of the datasets {', '.join(DATASETS)}{hint}")


class Reader:
    """Reads a command's data as its flags say.

    `columns` are those that a model was trained on. Reading a training file replaces them with that file's.
    """

    def __init__(self, args: Namespace, columns: Names | None = None, task: str = "classify") -> None:
        self.args, self.task = args, task
        self.columns = columns or {}
        self.tags: list[str] = []  # a tagger's own, by which its input is told from plain text
        self.keeps_cells = False
        self._untold: list[str] = []

    @property
    def has_column_per_label(self) -> bool:
        return len(self.args.label_column or ()) > 1

    def labelled(self, name: str, multi_label: bool, split: str = "test") -> Split:
        if found := dataset(name, self.args):
            if self.task != "classify":
                raise MinibertError(f"{name} has a class for each text, and so is no data for --task {self.task}")
            return getattr(found, split)
        rows = self._read(name, labelled=True, is_training=split == "train")
        if self.task == "tag":
            if not (sentences := [row for row in rows if row.text]):
                raise MinibertError(f"{display_name(name)} has no tagged words")
            return Split([row.text for row in sentences], [row.label for row in sentences])
        if self.task == "regress":
            if self.has_column_per_label:
                raise MinibertError("--task regress learns one number for each text: give one --label-column")
            rows = with_numbers(name, rows)
        data = as_labelled(name, warn_of_blanks(name, rows), multi_label)
        if split == "train" and len(names := self.columns.get("label", [])) > 1 and multi_label:
            used = set().union(*data.labels)
            if unused := [label for label in names if label not in used]:
                warn(f"{display_name(name)}: no row has the label(s) {some(unused)}, so the model will lack them")
        return data

    def partly_labelled(self, name: str, multi_label: bool) -> tuple[list, list | None, list]:
        """Texts, their labels if the file has any, and the texts whose label is blank."""
        if found := dataset(name, self.args):
            return *found.train, []
        if name == "-" and not (self.args.format or self.args.label_column):
            return [row.text for row in self.rows(name)], None, []
        try:
            rows = list(self._read(name, labelled=True))
        except MinibertError as error:
            is_plain = (self.args.format or suffix_of(name)) in ("txt", "lines")
            if self.args.label_column or name == "-" or not is_plain and "no label column" not in str(error):
                raise
            self.keeps_cells = not is_plain
            rows, columns = list(self.rows(name)), self._source(name, labelled=True).columns
            if any("label" in columns.roles(list(row.cells or ())) for row in rows):  # JSON rows each bring their own
                raise MinibertError(f"{error}; a row with no label holds null there") from None
            tell(f"{name} has no labels, so the teacher's answers alone are learned", self.args.quiet)
            return [row.text for row in rows], None, []
        blank = [row.text for row in rows if is_blank(row.label) and not multi_label]
        if len(blank) == len(rows):
            return blank, None, []
        return *as_labelled(name, (row for row in rows if multi_label or not is_blank(row.label)), multi_label), blank

    def rows(self, name: str, *splits: str) -> Iterator[Row]:
        if found := dataset(name, self.args):
            return (Row(0, text) for split in splits for text in getattr(found, split).texts)
        return self._read(name, labelled=False)

    def to_predict(self, name: str) -> Iterator[Row]:
        rows = self.rows(name, "test")
        return rows if self.task == "tag" else warn_of_blanks(name, rows)  # no words, no tags

    def looks_tagged(self, name: str) -> bool:
        return is_tagged(self._source(name, labelled=True))

    def tell_columns(self, *_: object) -> None:
        """Name the columns that were read. Called as the work begins, so that a refusal stays a single line."""
        while self._untold:
            with tqdm.external_write_mode(file=sys.stderr):
                tell(self._untold.pop(0), self.args.quiet)

    def _read(self, name: str, labelled: bool, is_training: bool = False) -> Iterator[Row]:
        first: Names | None = None
        has_changed = False
        trained_on, shown = self.columns, display_name(name)
        source = self._source(name, labelled)
        has_words = self.task == "tag" and (labelled or is_json(source) or is_tagged(source, self.tags))
        for number, row in enumerate(read_tagged(source) if has_words else read_rows(source)):
            if number == 0 and is_training:
                self.columns = row.columns or {}
            elif number == 0 and "pair" in trained_on and isinstance(row.text, str):
                warn(f"{shown} is read as single texts, but training was on pairs: name the second with --pair-column")
            if row.columns and first is None:
                first = row.columns
                self._untold.append(f"{shown}: read {describe(first)}{_difference(first, trained_on)}")
            elif row.columns and row.columns != first and not has_changed:  # JSON rows each bring their own
                warn(f"{shown}, {row.unit} {row.line}: unlike the rows before, this has {describe(row.columns)}")
                has_changed = True
            yield row

    def _source(self, name: str, labelled: bool) -> Source:
        args = self.args
        if args.quote and args.quote in (args.separator or ""):
            raise MinibertError("--separator and --quote must differ")
        columns = replace(
            _by_role({role: vars(args)[f"{role}_column"] for role in MODEL_ROLES}),
            id=(args.id_column,) if vars(args).get("id_column") else (),
            names=tuple(args.columns.split(",")) if args.columns else (),
            labelled=labelled,
            remembered=_by_role(self.columns),
        )
        return Source(name, columns, args.format, args.encoding, args.separator, args.quote, self.keeps_cells)


def _difference(read: Names, trained_on: Names) -> str:
    others = {role: names for role, names in trained_on.items() if read.get(role, names) != names}
    return f" (in training: {describe(others)})" if others else ""


def _by_role(names: Names) -> Columns:
    text, pair, label = (tuple(names.get(role) or ()) for role in MODEL_ROLES)
    return Columns(text, pair, label)
