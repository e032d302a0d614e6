"""The one table of what the commands do differently for each kind of task.

A new kind with one target for each text needs one line here, `CliKind(name, estimator)`, if its estimator's `stream`
yields for each text an answer that JSON can hold. If its targets are numbers, add `read_labelled=Reader.numbers`.
"""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any

from ..api.answerer import QuestionAnswerer
from ..api.classifier import Classifier
from ..api.estimator import Estimator
from ..api.regressor import Regressor
from ..api.tagger import Tagger
from ..checkpoint.reading import Checkpoint
from ..data.datasets import Dataset
from ..data.predictions import Layout, Prediction, row_per_text, row_per_word
from ..data.rows import Row, Split
from ..errors import MinibertError
from ..tasks.intervals import Interval
from ..tasks.kinds import KINDS, saved_head
from ..tasks.task import Scores
from . import answers, baseline, uncertainty
from .sources import Reader, is_dataset

MACHINE_OPTIONS = ("device", "precision")


@dataclass(frozen=True)
class CliKind:
    name: str  # as in `tasks/kinds.py`, and after --task
    estimator: type[Estimator]
    # From (reader, a file's name, the split that it is read as): the file's texts and targets.
    read_labelled: Callable[[Reader, str, str], Split] = Reader.labelled
    # From (reader, the name of a file or a dataset): the rows that `predict` answers.
    read_texts: Callable[[Reader, str], Iterator[Row]] = Reader.to_predict
    # From (estimator, texts, any flags that its `stream` takes): each text's answer, as `predict --json` has it.
    records: Callable[..., Iterator[Prediction]] = answers.value_records
    # From one of those with its "text": what `predict` prints after the row's id.
    cells: Callable[[Prediction], list[str]] = answers.value_cells
    layout: Layout = row_per_text  # of the table that `predict` writes
    # From (estimator, the rows that it was scored on, its scores): the 95% interval of each score that has one.
    intervals: Callable[..., dict[str, Interval]] = uncertainty.of_labels
    train_baseline: baseline.Trainer | None = None
    # From (reader, a file's name): whether its rows suit this kind, so that a model of this kind goes on as one.
    suits: Callable[[Reader, str], bool] | None = None
    has_classes: bool = False  # whether it learns the datasets' labels, and takes a classifier's options

    def dataset(self, reader: Reader, name: str) -> Dataset | None:
        """The dataset of this name, or None if it names a file."""
        dataset = reader.dataset(name)
        if dataset and not self.has_classes:
            raise MinibertError(f"{name} has a class for each text, and so is no data for --task {self.name}")
        return dataset

    def labelled(self, reader: Reader, name: str, split: str) -> Split:
        """A file's rows, or that split of a dataset."""
        dataset = self.dataset(reader, name)
        return getattr(dataset, split) if dataset else self.read_labelled(reader, name, split)

    def with_intervals(self, scores: Scores, model: Estimator, rows: Split | None) -> Scores:
        return scores | {"intervals": self.intervals(model, rows, scores)}

    def foreign_options(self, args: Namespace) -> set[str]:
        """`train` has the flags of every kind. These are the ones that were given, and that only other kinds take."""
        return (vars(args).keys() & training_options()) - KINDS[self.name].options().values().keys()

    def load(self, args: Namespace) -> Estimator:
        return self.estimator.load(args.folder, quiet=args.quiet, **machine_options(args))

    def offers(self, method: str, parameter: str | None = None) -> bool:
        """Whether the estimator has this method, with this parameter if one is named."""
        if not hasattr(self.estimator, method):
            return False
        return parameter is None or parameter in signature(getattr(self.estimator, method)).parameters

    def require(self, asked: str, method: str, parameter: str | None = None, remedy: str = "") -> None:
        """Refuse the command or the flag that was `asked` for, unless the estimator offers what it needs."""
        if not self.offers(method, parameter):
            able = " or ".join(kind.noun for kind in CLI_KINDS.values() if kind.offers(method, parameter))
            raise MinibertError(f"{asked} is for {able}, and this is {self.noun}{remedy}")

    @property
    def noun(self) -> str:
        return f"a {KINDS[self.name].noun}"


CLI_KINDS = {
    kind.name: kind
    for kind in (
        CliKind(
            "classify",
            Classifier,
            records=answers.label_records,
            cells=answers.label_cells,
            train_baseline=baseline.train_svm,
            has_classes=True,
        ),
        CliKind(
            "regress",
            Regressor,
            read_labelled=Reader.numbers,
            intervals=uncertainty.of_numbers,
            train_baseline=baseline.train_ridge,
            suits=Reader.looks_numeric,
        ),
        CliKind(
            "tag",
            Tagger,
            read_labelled=Reader.tagged,
            read_texts=Reader.to_tag,
            records=answers.tag_records,
            cells=answers.tag_cells,
            layout=row_per_word,
            suits=Reader.looks_tagged,
        ),
        CliKind(
            "answer",
            QuestionAnswerer,
            read_labelled=Reader.answered,
            read_texts=Reader.to_answer,
            records=answers.answer_records,
            cells=answers.answer_cells,
            suits=Reader.looks_like_questions,
        ),
    )
}


def kind_of_model(checkpoint: Checkpoint) -> CliKind:
    return CLI_KINDS[saved_head(checkpoint).kind]


def kind_to_train(args: Namespace, start: Checkpoint | None) -> CliKind:
    """The task that is asked for; or else the starting model's, if the rows suit it; or else the file's."""
    if args.task:
        return CLI_KINDS[args.task]
    if start and start.head and (kind := CLI_KINDS.get(start.head.kind)):
        can_be_tried = Path(args.data).is_file() or Path(args.data).is_dir()  # A pipe can be read only once.
        if can_be_tried:
            is_suited = kind.suits is not None and kind.suits(Reader.for_model(args, start), args.data)
        else:
            is_suited = not Reader(args).looks_tagged(args.data)
        if is_suited and not is_dataset(args.data) and not kind.foreign_options(args):
            return kind
    if Reader(args).looks_like_questions(args.data):
        return CLI_KINDS["answer"]
    return CLI_KINDS["tag" if Reader(args).looks_tagged(args.data) else "classify"]


def training_options() -> set[str]:
    return {name for kind in KINDS.values() for name in kind.options().values()}


def machine_options(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in MACHINE_OPTIONS if name in args}
