"""Names for tags that come as numbers, as they do in the hub's datasets: 0 for O, 1 for B-PER, and so on."""

import re
from collections.abc import Mapping
from typing import Any

from ..data.arrays import as_list
from ..data.rows import Split
from ..data.spans import MarkedText
from ..errors import MinibertError, argument

NUMBER = re.compile(r"-?\d+")  # A file of columns has its numbers as text.
TagNames = dict[str, str]  # by the number, as text, since JSON has no other keys


def as_tag_names(given: Any) -> TagNames:
    """From a list in the order of the numbers, a dict by number, or a flag's names with commas between."""
    if given is None:
        return {}
    if isinstance(given, str):
        given = given.split(",")
    by_number = given if isinstance(given, Mapping) else dict(enumerate(as_list(given, argument("tag_names"))))
    for number, name in by_number.items():
        if not NUMBER.fullmatch(str(number)) or not isinstance(name, str) or not name.strip():
            raise MinibertError(f"{argument('tag_names')} must give each number a name, not {number!r}: {name!r}")
    return {str(number): name.strip() for number, name in by_number.items()}


def check_tag_names(_: str, value: object) -> None:
    as_tag_names(value)


def named(rows: Split, names: TagNames) -> Split:
    """The rows with a name in place of each number. A tag that is a name already stays."""
    if not names:
        return rows

    def name_of(tag: Any) -> Any:
        if str(tag) not in names and NUMBER.fullmatch(str(tag)):
            raise MinibertError(f"the tag {tag} has no name: {argument('tag_names')} must name every number, from 0")
        return names.get(str(tag), tag)

    labels: list[MarkedText | list[str | None]] = []
    for row in rows.labels:
        if not isinstance(row, MarkedText):
            labels.append(list(map(name_of, row)))
        elif row.spans:
            labels.append(row._replace(spans=[span._replace(label=name_of(span.label)) for span in row.spans]))
        else:
            labels.append(row)
    return Split(rows.texts, labels)
