"""A table with a yes-or-no column for each label, when its columns are not just those of a trained model."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..errors import silent, warn
from .columns import quoted, shell_flag, yes_or_no
from .labels import label_key
from .rows import Json, Source
from .tables import read_rows


def is_one_labels_column(cells: Sequence[Json], known: Collection[str]) -> bool:
    """Whether a lone label column says yes or no to one label. Its cells might be the `known` labels' own names."""
    answers = set(map(str, cells))
    are_names = not set(map(label_key, answers)).isdisjoint(map(label_key, known))
    return not are_names and all(yes_or_no(cell) is not None for cell in cells)


def warn_of_unread(source: Source, columns: list[str]) -> None:
    """The model's own columns are read unasked, so a new label's would be passed over in silence."""
    answers: dict[str, set[bool | None]] = defaultdict(set)  # by column
    with silent():
        for row in read_rows(replace(source, keeps_cells=True)):
            for name, cell in (row.cells or {}).items():
                answers[name.strip()].add(yes_or_no(cell))
    unread = [name for name in answers if name not in columns and True in answers[name] and None not in answers[name]]
    if unread:
        flags = " ".join(shell_flag("label-column", name) for name in [*columns, *unread])
        warn(f"{source.name}: the yes-or-no column(s) {quoted(unread)} are not read; if they are labels, give {flags}")
