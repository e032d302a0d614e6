"""A user's table of texts and labels, cut into the three splits of a dataset."""

import re
from collections.abc import Sequence

import numpy as np

from ..errors import MinibertError, check_choice
from .columns import Columns
from .rows import Source
from .tables import FORMATS, Split, read_labelled

Names = str | Sequence[str] | None
FLAGS = re.compile(r"(?<= )--(text-column|label-column|columns|format|separator|encoding|multi-label)\b")


def read_own(
    path: str,
    multi_label: bool,
    *,
    text_column: Names = None,
    label_column: Names = None,
    columns: Sequence[str] = (),
    format: str | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
) -> Split:
    def listed(names: Names) -> tuple[str, ...]:
        return (names,) if isinstance(names, str) else tuple(names or ())

    if format is not None:
        check_choice("format", format, FORMATS)
    wanted = Columns(text=listed(text_column), label=listed(label_column), names=listed(columns), labelled=True)
    try:
        return read_labelled(Source(path, wanted, format, encoding, separator), multi_label)
    except MinibertError as error:  # the readers speak of flags
        raise MinibertError(FLAGS.sub(lambda flag: flag[1].replace("-", "_"), str(error))) from None


def cut_in_three(rows: Split, seed: int) -> list[Split]:
    """Train, dev and test. Copies of a text stay together, or test would score what training has learned by heart."""
    keys = [" ".join(str(text).casefold().split()) for text in rows.texts]
    distinct = list(dict.fromkeys(keys))
    if len(distinct) < 10:
        raise MinibertError(f"there are {len(distinct)} distinct texts, and train, dev and test need ten or more")
    place = dict(zip(distinct, np.random.RandomState(seed).permutation(len(distinct)), strict=True))
    train, dev, test = splits = [Split([], []) for _ in range(3)]
    tenths = [test] * 2 + [dev] + [train] * 7
    for key, text, label in zip(keys, *rows, strict=True):
        split = tenths[place[key] % 10]
        split.texts.append(text)
        split.labels.append(label)
    return splits
