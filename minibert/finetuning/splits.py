"""A fit's rows on their way to the trainer: checked, tokenized, and split into train and dev."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..checkpoint import migrations
from ..data.arrays import as_weights
from ..data.labels import Encoded
from ..data.rows import Split
from ..errors import MinibertError, argument, tell, warn
from ..tasks.options import FitOptions
from ..tasks.task import Task
from ..tasks.tokenized import TokenizedSplit, percent
from ..text.coverage import warn_if_unreadable
from ..text.inputs import InputFormat
from ..training.resuming import EarlierRun
from .models import Columns, TrainedHead
from .start import Start

DEV_SHARE = 0.1
# With under 20 rows for a label, dev would have one or two of them. They say little, and training misses them.
ENOUGH_ROWS_PER_LABEL, ENOUGH_ROWS = 20, 1000


class Given(NamedTuple):
    """The data of a fit, as the user hands them in."""

    texts: Any
    labels: Any
    sample_weight: Any = None
    dev: Any = None
    test: Any = None
    columns: Columns | None = None
    cut_rows: np.ndarray | None = None  # if `dev` is not the user's own, the rows that were cut off to make it


class Rows(NamedTuple):
    """The same, checked and as plain lists."""

    train: Split
    weights: np.ndarray | None
    dev: Split | None
    test: Split | None
    cut_rows: np.ndarray


@dataclass(frozen=True)
class Splits:
    """The same, tokenized."""

    train: TokenizedSplit
    dev: TokenizedSplit | None
    test: TokenizedSplit | None
    cut_rows: np.ndarray  # training rows that became dev

    def read_as(self, long: str) -> "Splits":
        """The same tokens, with another way of reading a long text."""
        if long == self.train.inputs.form.long:
            return self

        def changed(split: TokenizedSplit) -> TokenizedSplit:
            return replace(split, inputs=split.inputs.read_as(long))

        dev, test = self.dev and changed(self.dev), self.test and changed(self.test)
        return Splits(changed(self.train), dev, test, self.cut_rows)

    def arrays(self) -> list[np.ndarray]:
        """What must not change if the run is resumed."""
        arrays = self.train.arrays()
        if self.dev:
            arrays += self.dev.arrays()
        if (self.train.weights != 1).any():
            arrays.append(self.train.weights)
        return arrays


def checked_rows(task: Task, train: Split, given: Given) -> Rows:
    def held_out(name: str, rows: Any) -> Split | None:
        if rows is None:
            return None
        if not isinstance(rows, tuple | list) or len(rows) != 2:
            raise MinibertError(f"{name} must be (texts, labels)")
        return task.as_split(*rows)

    dev = held_out("dev", given.dev)
    test = held_out("test", given.test)
    cut_rows = np.zeros(0, dtype=int) if given.cut_rows is None else given.cut_rows
    return Rows(train, as_weights(given.sample_weight, len(train.texts)), dev, test, cut_rows)


def input_format(rows: Rows, options: FitOptions, start: Start, kept: TrainedHead | None) -> InputFormat:
    """How the texts become sequences. What the model cannot read is refused."""
    are_pairs = isinstance(rows.train.texts[0], tuple)
    if kept and kept.form.pairs not in (None, are_pairs):
        warn(f"the kept head was trained on {'pairs' if kept.form.pairs else 'single texts'}, unlike these rows")
    form = replace(options.input_format(), pairs=are_pairs)
    if start.config.segments == start.tokenizer.second_segment == 1 and (form.pairs or form.aux != "none"):
        raise MinibertError(f"{start.name} has one segment only, so it cannot read pairs")

    length = options.max_length or options.usual_length(start.max_length)
    limit = start.config.max_positions
    if length > limit:
        message = f"{argument('max_length')} is {length}, but {start.name} reads at most {limit} tokens at a time"
        message += f": use {argument('max_length', limit)}"
        if form.long != "windows":
            message += f" with {argument('long', 'windows')}, which reads longer texts whole"
        raise MinibertError(message)
    return replace(form, max_length=length)


def tokenize(task: Task, rows: Rows, form: InputFormat, start: Start) -> Splits:
    def tokenized(name: str, split: Split, weights: np.ndarray | None = None) -> TokenizedSplit:
        targets = task.encode(split.labels, name)
        return TokenizedSplit.of(task.tokenize(split.texts, form, start.tokenizer), targets, name, weights)

    train = tokenized("train", rows.train, rows.weights)
    dev = tokenized("dev", rows.dev) if rows.dev else None
    test = tokenized("test", rows.test) if rows.test else None
    for name, split in (("training", rows.train), ("dev", rows.dev), ("test", rows.test)):
        if split and warn_if_unreadable(start.tokenizer, split.texts, f"the {name} text"):
            break
    return Splits(train, dev, test, rows.cut_rows)


def with_dev(splits: Splits, task: Task, options: FitOptions, earlier: EarlierRun) -> Splits:
    """If no dev rows were given, cut `dev_share` of the training rows off for validation."""
    if splits.dev:
        return splits
    whole = splits.train
    labels = [task.labels_in(target) for target in whole.truth().rows]
    copies = migrations.copies_as_begun(earlier.required_settings, first_copies(whole.text_hashes()))
    share = dev_share(options, task, task.worth_in_rows(whole.truth()))
    is_dev = stratified_dev(labels, copies, share, options.seed)
    if is_dev.any():
        return Splits(whole.only(~is_dev), whole.only(is_dev), splits.test, whole.indices[is_dev])

    needing = [name for name in options.needing_dev() if name not in earlier.required_settings.get("chosen", [])]
    if needing:
        remedy = f"give {argument('dev')}, or a larger {argument('dev_share')}"
        raise MinibertError(f"{argument(needing[0], getattr(options, needing[0]))} needs dev rows: {remedy}")
    return splits


def dev_share(options: FitOptions, task: Task, rows: int) -> float:
    """The share that is given; or else a tenth, unless every row is needed for training."""
    if options.dev_share is not None:
        return options.dev_share
    has_rows_to_spare = rows >= min(ENOUGH_ROWS_PER_LABEL * len(task.names), ENOUGH_ROWS)
    if has_rows_to_spare or options.warm_start or options.needing_dev():
        return DEV_SHARE
    remedy = f"for a score, give {argument('test')} or {argument('dev_share', DEV_SHARE)}"
    tell(f"dev:     none, since the rows are too few to spare any; {remedy}", options.quiet)
    return 0.0


def first_copies(hashes: np.ndarray) -> np.ndarray:
    """For each row, the place of the first one with the same hash."""
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts[groups]


def stratified_dev(labels: Encoded, copies: np.ndarray, share: float, seed: int) -> np.ndarray:  # [rows] of bool
    """Which rows are dev, so that it has the labels in like proportions. Every label keeps a training row.

    A text's `copies` go where its first one does, or dev would score what training has learned by heart.
    """
    distinct = np.unique(copies)
    shuffled = distinct[np.random.default_rng([seed, 2]).permutation(len(distinct))]
    first_labels = [labels[row][0] if labels[row] else -1 for row in shuffled]
    by_label = shuffled[np.argsort(first_labels, kind="stable")]
    # Going down that list, a row is taken whenever dev is owed one more.
    owed = np.floor(np.arange(len(distinct) + 1) * share + 1e-9)
    is_taken = np.zeros(len(labels), dtype=bool)
    is_taken[by_label] = np.diff(owed) > 0

    trained = {label for row in np.flatnonzero(~is_taken[copies]) for label in labels[row]}
    for row in np.flatnonzero(is_taken[copies]):
        if not trained.issuperset(labels[row]):
            is_taken[copies[row]] = False
            trained.update(labels[row])
    return is_taken[copies]


def describe_splits(splits: Splits, targets: str) -> list[str]:
    """The summary of the data that comes before training. `targets` is the task's own line."""
    held_out = {name: split for name, split in (("dev", splits.dev), ("test", splits.test)) if split}
    sizes = [f"{len(split.indices):,} {name}" for name, split in {"train": splits.train, **held_out}.items()]
    lines = [f"rows:    {', '.join(sizes)}", targets, _describe_tokens(splits.train)]
    if held_out:
        trained_on = splits.train.text_hashes()
        shared = {name: np.isin(split.text_hashes(), trained_on).sum() for name, split in held_out.items()}
        lines.append("overlap: " + ", ".join(f"{shared[name]:,} {name} texts also in train" for name in shared))
    return lines


def _describe_tokens(train: TokenizedSplit) -> str:
    inputs, tokenizer = train.inputs, train.inputs.tokenizer
    unknown = np.count_nonzero(inputs.first.ids == tokenizer.unk) / max(1, len(inputs.first.ids))
    lengths = inputs.lengths()
    return (
        f"tokens:  median {np.median(lengths):.0f}, 95% within {np.percentile(lengths, 95):.0f}, "
        f"longest {lengths.max():,}; {percent(inputs.count_cut() / len(inputs))} of texts truncated; "
        f"{unknown:.2%} unknown tokens"
    )
