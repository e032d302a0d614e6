"""What a user is told of the data before training, and of a model whose scores may mislead."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.labels import Encoded
from ..errors import MinibertError, argument, some, warn
from ..text.inputs import InputFormat
from .splits import TokenizedSplit


def summarize(train: TokenizedSplit, others: dict[str, TokenizedSplit], targets: str) -> list[str]:
    inputs = train.inputs
    lengths = inputs.lengths()
    unknown = np.count_nonzero(inputs.first.ids == inputs.tokenizer.unk) / max(1, len(inputs.first.ids))
    lines = [
        "rows:    " + ", ".join(f"{len(part.rows):,} {name}" for name, part in {"train": train, **others}.items()),
        targets,
        f"tokens:  median {np.median(lengths):.0f}, 95% within {np.percentile(lengths, 95):.0f}, longest "
        f"{lengths.max():,}; {_percent(inputs.count_cut() / len(inputs))} of texts truncated; "
        f"{unknown:.2%} unknown tokens",
    ]
    if unknown > 0.1:
        warn(f"{unknown:.0%} of the tokens are [UNK]: try {argument('model', 'bert-base-multilingual-cased')}")
    if others:
        known = np.fromiter(map(hash, train.contents()), np.int64)
        shared = {name: np.isin(list(map(hash, part.contents())), known).sum() for name, part in others.items()}
        lines.append("overlap: " + ", ".join(f"{n:,} {name} texts also in train" for name, n in shared.items()))
    return lines


def describe_counts(labels: np.ndarray, names: Sequence[str]) -> str:
    counts = np.bincount(labels, minlength=len(names))
    common = [f"{names[index]} {counts[index]:,}" for index in np.argsort(-counts, kind="stable")]
    return f"{len(names):,} ({some(common, 12)})"


def warn_of_unseen(
    split: str, rows: Encoded, known: list[str], unseen: list[str], look_unlabelled: bool = False
) -> None:
    if not unseen:
        return
    message = f"the {split} rows have labels that the training data lack ({some(list(map(repr, unseen)))})"
    if not any(index < len(known) for row in rows for index in row):
        guess = ": they look unlabelled, so use predict" * look_unlabelled
        raise MinibertError(f"{message}, and none that they have ({some(known)}){guess}")
    warn(f"{message}; those count as wrong")


def warn_of_cuts(cut: int, rows: int, form: InputFormat) -> None:
    if not cut:
        return
    share = f"{cut:,} of {rows:,} texts ({_percent(cut / rows)})"
    if form.long == "windows":
        remedy = f"raise {argument('max_windows')}"
        second = "; or they have a long second text, which is cut and gets no windows" * bool(form.pairs)
        warn(f"{share} are longer than {form.max_windows} windows, and were read with gaps: {remedy}" + second)
    else:
        remedy = f"a model trained with {argument('long', 'windows')} reads them whole"
        warn(f"{share} were cut to {form.max_length} tokens: {remedy}")


def warn_of_collapse(scores: dict[str, Any], truth: list[tuple[int, ...]]) -> None:
    """A model that gives few different answers, or none, can still show a good score."""
    rows, missed, remedy = scores["rows"], scores["never_predicted"], f"more {argument('epochs')}"
    present = {name: each for name, each in scores["per_label"].items() if each["support"]}
    always = [
        name for name, each in present.items() if each["recall"] == 1 and each["precision"] == each["support"] / rows
    ]
    if "majority_baseline" in scores and always and len(present) > 1:
        warn(
            f"the model always predicts one class, {always[0]!r}: its accuracy is {scores['accuracy']:.3f}, and the "
            f"majority baseline {scores['majority_baseline']:.3f}; try another {argument('lr')}, or {remedy}"
        )
    elif scores.get("without_label", 0) - (blank := truth.count(())) >= max(1, (rows - blank) / 2):
        empty = f"{scores['without_label']:,} of {rows:,} texts, where only {blank:,} have none"
        warn(f"the model finds no label for {empty}: try {remedy}, or {argument('threshold', 'tune')}")
    elif len(missed) >= max(2, len(present) / 3):
        labels = f"{len(missed):,} of the {len(present):,} labels in these rows ({some(missed)})"
        warn(f"the model never predicts {labels}: try {remedy}, or {argument('class_weights', 'balanced')}")


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"
