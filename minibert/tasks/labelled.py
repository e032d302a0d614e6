"""Labelled texts made ready for a classifier, and the summary of them that comes before training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.labels import Encoded, Labels
from ..data.tables import Split
from ..errors import MinibertError, some, warn
from ..text.inputs import InputFormat, Inputs


@dataclass(frozen=True)
class Labelled:
    inputs: Inputs
    truth: Encoded  # for every row of `inputs`
    unseen: list[str]  # labels that the model does not have
    rows: np.ndarray  # those that count

    @staticmethod
    def prepare(split: Split, labels: Labels, tokenize: Callable[[list], Inputs], name: str) -> "Labelled":
        truth, unseen = labels.encode(split.labels)
        counts = np.array([labels.multi_label or bool(row) for row in truth])
        if not counts.all():
            blank = np.flatnonzero(~counts).tolist()
            warn(f"{len(blank):,} {name} row(s) left out for a blank label, at index {some(blank)}")
        if not counts.any():
            raise MinibertError(f"none of the {name} rows has a label")
        if unseen:
            message = f"the {name} rows have labels that the training data lack ({some(list(map(repr, unseen)))})"
            if not any(index < len(labels.classes) for row in truth for index in row):
                raise MinibertError(f"{message}, and none that they have ({some(labels.names)})")
            warn(f"{message}; those count as wrong")
        inputs = tokenize(split.texts)
        if empty := np.count_nonzero(counts & (inputs.first.lengths == 0)):
            warn(f"{empty:,} {name} row(s) have no text, and are kept")
        return Labelled(inputs, truth, unseen, np.flatnonzero(counts))

    def only(self, positions: np.ndarray) -> "Labelled":
        return replace(self, rows=self.rows[positions])

    @property
    def counted_truth(self) -> Encoded:
        return [self.truth[row] for row in self.rows.tolist()]

    def contents(self) -> Iterator[bytes]:
        """Each counted row's tokens. Texts that the model cannot tell apart are equal here."""
        first, second = self.inputs.first, self.inputs.second
        return (first[row].tobytes() + (b"|" + second[row].tobytes() if len(second) else b"") for row in self.rows)


def summarize(train: Labelled, others: dict[str, Labelled], counts: np.ndarray, names: Sequence[str]) -> str:
    inputs = train.inputs
    lengths = inputs.lengths()
    common = [f"{names[index]} {counts[index]:,}" for index in np.argsort(-counts, kind="stable")]
    unknown = np.count_nonzero(inputs.first.ids == inputs.tokenizer.unk) / max(1, len(inputs.first.ids))
    lines = [
        "rows:    " + ", ".join(f"{len(part.rows):,} {name}" for name, part in {"train": train, **others}.items()),
        f"labels:  {len(names):,} ({some(common, 12)})",
        f"tokens:  median {np.median(lengths):.0f}, 95% within {np.percentile(lengths, 95):.0f}, longest "
        f"{lengths.max():,}; {_percent(inputs.count_cut() / len(inputs))} of texts truncated; "
        f"{unknown:.2%} unknown tokens",
    ]
    if unknown > 0.1:
        warn(f"{unknown:.0%} of the tokens are [UNK]: try --model bert-base-multilingual-cased")
    if others:
        known = np.fromiter(map(hash, train.contents()), np.int64)
        shared = {name: np.isin(list(map(hash, part.contents())), known).sum() for name, part in others.items()}
        lines.append("overlap: " + ", ".join(f"{n:,} {name} texts also in train" for name, n in shared.items()))
    return "\n".join(lines)


def warn_of_cuts(cut: int, rows: int, form: InputFormat) -> None:
    if not cut:
        return
    share = f"{cut:,} of {rows:,} texts ({_percent(cut / rows)})"
    if form.long == "windows":
        warn(f"{share} are longer than {form.max_windows} windows, and were read with gaps: raise --max-windows")
    else:
        warn(f"{share} were cut to {form.max_length} tokens: a model trained with --long windows reads them whole")


def warn_of_collapse(scores: dict[str, Any]) -> None:
    """A model that always gives one answer can still show a good accuracy."""
    if "confusion" in scores:
        confusion = np.array(scores["confusion"])
        if np.count_nonzero(confusion.sum(axis=0)) == 1 < np.count_nonzero(confusion.sum(axis=1)):
            label = list(scores["per_label"])[confusion.sum(axis=0).argmax()]
            warn(
                f"the model always predicts one class, {label!r}: its accuracy is {scores['accuracy']:.3f}, and the "
                f"majority baseline {scores['majority_baseline']:.3f}; try another --lr, or more --epochs"
            )
    elif scores["micro_f1"] == 0:
        warn("the model finds no label at all: try more --epochs, or --threshold tune")


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"
