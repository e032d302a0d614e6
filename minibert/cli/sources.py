"""Reading what DATA names, as the flags say: a user's file, or one of the datasets."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from ..checkpoint.reading import Checkpoint
from ..data.columns import MODEL_ROLES, Columns, Names, describe, yes_or_no
from ..data.datasets import DATASETS, Dataset, load_dataset
from ..data.files import FlagError, display_name, peek
from ..data.label_columns import is_one_labels_column, warn_of_unread
from ..data.labels import is_blank, without_column
from ..data.numbers import are_mostly_numbers
from ..data.origins import split_of
from ..data.questions import has_questions, read_questions
from ..data.remembered import as_in_training, describe_reading, reading_of
from ..data.rows import Json, Row, Source, Split, Text, Words
from ..data.tables import NoLabelColumn, as_labelled, read_rows, warn_of_blanks, with_numbers
from ..data.tagged import is_json, is_tagged, read_tagged
from ..errors import MinibertError, silent, some, tell, warn


def is_dataset(name: str) -> bool:
    """A folder does not hide a dataset of its name, since `--out trec` makes one. Write ./trec for the folder."""
    return name in DATASETS and not Path(name).is_file()


def check_exists(name: str, args: Namespace) -> None:
    if name not in ("-", *DATASETS) and not Path(name).exists():
        hint = "; a text goes after --text" if "text" in args else ""
        raise MinibertError(f"{name} is not a file, nor one of the datasets {', '.join(DATASETS)}{hint}")


class PartlyLabelled(NamedTuple):
    texts: list[Text | Words]
    labels: list[Json] | None  # of those texts, or None if the file has no labels at all
    unlabelled: list[Text | Words]  # the other texts, whose label is blank


@dataclass
class Reader:
    """Reads all of one command's data, and notes which columns it read."""

    args: Namespace
    columns: Names = field(default_factory=dict)  # those of the model's training file. Reading one replaces them.
    multi_label: bool = False
    known_labels: Sequence[str] = ()  # the model's, by which a row is told from a header, and tags from plain text
    has_learned_columns: bool = False  # whether the model learned its labels from a column for each
    keeps_cells: bool = False  # for an output that copies them
    _untold: list[str] = field(default_factory=list)

    @staticmethod
    def for_model(args: Namespace, checkpoint: Checkpoint) -> "Reader":
        """One that reads files as this model's training file was read."""
        labels = checkpoint.head.outputs if checkpoint.head else ()
        has_learned_columns = len(checkpoint.columns.get("label", ())) > 1
        return Reader(args, checkpoint.columns, checkpoint.is_multi_label, labels, has_learned_columns)

    def dataset(self, name: str) -> Dataset | None:
        """The dataset of this name, or None if it names a file. Any other name is refused."""
        if not is_dataset(name):
            check_exists(name, self.args)
            return None
        dataset = load_dataset(name, quiet=self.args.quiet)
        if dataset.is_subset:
            warn(f"this copy of {name} is a subset, so its scores cannot be compared with published ones")
        return dataset

    def looks_tagged(self, name: str) -> bool:
        return is_tagged(self._source(name, labelled=True))

    def looks_like_questions(self, name: str) -> bool:
        return has_questions(self._source(name, labelled=True))

    def looks_numeric(self, name: str) -> bool:
        """Whether most of the first rows have a number as their label."""
        try:
            with silent():
                rows, _ = peek(read_rows(self._source(name, labelled=True)))
        except MinibertError:
            return False
        return are_mostly_numbers([row.label for row in rows])

    @property
    def has_column_per_label(self) -> bool:
        return len(self.args.label_column or ()) > 1

    # A whole file, with its targets.

    def labelled(self, name: str, split: str = "test") -> Split:
        source = self._source(name, labelled=True)
        learned_from = self.columns.get("label", [])
        first, rows = peek(self._read(read_rows, source, split), 1)
        texts, labels = as_labelled(name, warn_of_blanks(name, rows), self.multi_label)
        columns = self._columns_per_label(first[0], labels)
        if not columns:
            return Split(texts, labels)
        if len(columns) == 1:
            labels = [columns if yes_or_no(cell) else [] for cell in labels]

        if split == "train":
            self._check_label_columns(source, columns, labels)
            if self.has_learned_columns:  # A kept head goes on giving the labels whose columns this table lacks.
                self.columns = self.columns | {"label": list(dict.fromkeys([*learned_from, *columns]))}
        elif lacking := without_column(self.known_labels or learned_from, columns):
            warn(f"{source.name}: no column is read for {some(lacking)}, so no row counts as having them")
        return Split(texts, labels)

    def _columns_per_label(self, first: Row, labels: list[Json]) -> list[str]:
        """The label columns that were read, if each says yes or no to one label."""
        columns = (first.columns or {}).get("label", []) if self.multi_label else []
        if len(columns) == 1 and not (self.has_learned_columns and is_one_labels_column(labels, self.known_labels)):
            return []
        return columns

    def _check_label_columns(self, source: Source, columns: list[str], labels: list[list[str]]) -> None:
        used = set(self.known_labels).union(*labels)
        if unused := [label for label in columns if label not in used]:
            warn(f"{source.name}: no row has the label(s) {some(unused)}, so the model will lack them")
        if not self.args.label_column and Path(source.path).is_file():  # A pipe can be read only once.
            warn_of_unread(source, columns)

    def numbers(self, name: str, split: str) -> Split:
        if self.has_column_per_label:
            raise MinibertError("--task regress learns one number for each text: give one --label-column")
        rows = self._read(read_rows, self._source(name, labelled=True), split)
        return as_labelled(name, warn_of_blanks(name, with_numbers(name, rows)), multi_label=False)

    def tagged(self, name: str, split: str) -> Split:
        rows = self._read(read_tagged, self._source(name, labelled=True), split)
        sentences = [row for row in rows if row.text]
        if not sentences:
            raise MinibertError(f"{display_name(name)} has no tagged words")
        return split_of(sentences)

    def answered(self, name: str, split: str) -> Split:
        rows = list(warn_of_blanks(name, self._read(read_questions, self._source(name, labelled=True), split)))
        if not rows:
            raise MinibertError(f"{display_name(name)} has no questions")
        return split_of(rows)

    def partly_labelled(self, name: str) -> PartlyLabelled:
        """The texts that a teacher answers, which need no labels."""
        if name == "-" and not (self.args.format or self.args.label_column):
            return PartlyLabelled([row.text for row in self.rows(name)], None, [])
        source = self._source(name, labelled=True)
        try:
            rows = list(self._read(read_rows, source))
        except MinibertError as error:
            return PartlyLabelled(self._texts_without_labels(source, error), None, [])

        labelled, unlabelled = [], []
        for row in rows:
            if is_blank(row.label) and not self.multi_label:  # If multi-label, it means that no label applies.
                unlabelled.append(row.text)
            else:
                labelled.append(row)
        if not labelled:
            return PartlyLabelled(unlabelled, None, [])
        texts, labels = as_labelled(name, labelled, self.multi_label)
        columns = self._columns_per_label(labelled[0], labels)
        if columns and (lacking := without_column(self.known_labels, columns)):
            warn(f"{source.name}: no column is read for {some(lacking)}, so the teacher's answers alone are learned")
            return PartlyLabelled(texts, None, [])
        return PartlyLabelled(texts, labels, unlabelled)

    def _texts_without_labels(self, source: Source, error: MinibertError) -> list[Text | Words]:
        """The texts of a file that gave this error when read with labels. If it does have labels, the error stands."""
        is_plain_text = source.format_or_suffix in ("txt", "lines")
        may_lack_labels = is_plain_text or isinstance(error, NoLabelColumn)
        can_be_read_again = source.path != "-"
        if self.args.label_column or not (may_lack_labels and can_be_read_again):
            raise error
        self.keeps_cells = not is_plain_text
        rows = list(self.rows(source.path))
        for row in rows:  # In JSON each row brings its own columns, so only some may lack the label's.
            if "label" in source.columns.roles(list(row.cells or ())):
                raise MinibertError(f"{error}; a row with no label holds null there") from None
        tell(f"{source.path} has no labels, so the teacher's answers alone are learned", self.args.quiet)
        return [row.text for row in rows]

    # A stream of rows, without targets.

    def rows(self, name: str, *splits: str) -> Iterator[Row]:
        """A file's rows, or those splits of a dataset."""
        if dataset := self.dataset(name):
            return (Row(0, text) for split in splits for text in getattr(dataset, split).texts)
        return self._read(read_rows, self._source(name, labelled=False))

    def to_predict(self, name: str) -> Iterator[Row]:
        return warn_of_blanks(name, self.rows(name, "test"))

    def to_tag(self, name: str) -> Iterator[Row]:
        """Lists of words if the file has them, and otherwise texts. A blank one needs no warning: it gets no tags."""
        source = self._source(name, labelled=False)
        if not is_dataset(name) and (is_json(source) or is_tagged(source, self.known_labels)):
            return self._read(read_tagged, source)
        return self.rows(name, "test")

    def to_answer(self, name: str) -> Iterator[Row]:
        return warn_of_blanks(name, self._read(read_questions, self._source(name, labelled=False)))

    # The columns.

    def tell_columns(self, *_: object) -> None:
        """Name the columns that were read. It is called as the work begins, so that a refusal stays a single line."""
        while self._untold:
            with tqdm.external_write_mode(file=sys.stderr):
                tell(self._untold.pop(0), self.args.quiet)

    def _read(self, read: Callable[[Source], Iterator[Row]], source: Source, split: str = "test") -> Iterator[Row]:
        """A file's rows. How they are read is noted for `tell_columns`, and any surprise in that gets a warning."""
        shown = source.name
        trained_on = self.columns
        first_columns = None
        has_warned = False
        for number, row in enumerate(self._advised(read, source)):
            if number == 0 and split == "train":
                self.columns = (row.columns or {}) | reading_of(source)
            elif number == 0 and "pair" in trained_on and isinstance(row.text, str):
                warn(f"{shown} is read as single texts, but training was on pairs: name the second with --pair-column")
            if (row.columns or row.format) and first_columns is None:
                first_columns = row.columns or {}
                self._untold.append(f"{shown}: {_how_read(source, row, trained_on)}")
            elif row.columns and row.columns != first_columns and not has_warned:  # JSON rows each bring their own.
                warn(f"{shown}, {row.unit} {row.line}: unlike the rows before, this has {describe(row.columns)}")
                has_warned = True
            yield row

    def _advised(self, read: Callable[[Source], Iterator[Row]], source: Source) -> Iterator[Row]:
        """A flag holds for all of a command's files, so it may be no remedy for one that differs from the first."""
        try:
            yield from read(source)
        except FlagError as error:
            first = self.args.data
            if source.path == first or not (first and Path(first).is_file()):
                raise
            raise type(error)(f"{error}; but a flag holds for {first} too, so it is best to save both alike") from None

    def _source(self, name: str, labelled: bool) -> Source:
        args = self.args
        id_column = getattr(args, "id_column", None)  # Only `predict` has this flag.
        text, pair, label = (tuple(self.columns.get(role, ())) for role in MODEL_ROLES)
        columns = Columns(
            text=tuple(args.text_column or ()),
            pair=tuple(args.pair_column or ()),
            label=tuple(args.label_column or ()),
            id=(id_column,) if id_column else (),
            names=tuple(args.columns.split(",")) if args.columns else (),
            labelled=labelled,
            remembered=Columns(text, pair, label),
        )
        quote = Source.quote if args.quote is None else args.quote
        encoding = args.encoding or Source.encoding
        source = Source(name, columns, args.format, encoding, args.separator, quote, self.keeps_cells)
        if quote and quote in (args.separator or ""):
            raise MinibertError("--separator and --quote must differ")
        given = [flag for flag, value in vars(args).items() if value is not None]
        return as_in_training(source, self.columns, given, self.known_labels)


def _how_read(source: Source, first: Row, trained_on: Names) -> str:
    columns = first.columns or {}
    parts = [describe(columns)] if columns else []
    if first.format:
        parts.append(f"as {first.format}")
    if flags := describe_reading(source):
        parts.append(f"with {flags}")
    message = f"read {', '.join(parts)}"
    different = {role: names for role, names in trained_on.items() if role in columns and columns[role] != names}
    if different:
        message += f" (in training: {describe(different)})"
    return message
