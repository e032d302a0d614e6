"""Where texts came from, so that a report can name its data and send its reader to a row."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .rows import Json, Row, Split, select


class Origin(NamedTuple):
    places: Sequence[int]  # of each text
    ids: Sequence[Json]  # of each text, or None for one that has none
    unit: str | None = None  # what a file's places count, such as "line". Without a file, they are rows from 0.
    name: str | None = None  # of the file or the dataset
    warnings: Sequence[str] = ()  # that reading gave

    def named(self, name: str, warnings: Sequence[str] = ()) -> "Origin":
        return self._replace(name=name, warnings=warnings)

    def only(self, rows: Sequence[int]) -> "Origin":
        return self._replace(places=[self.places[row] for row in rows], ids=[self.ids[row] for row in rows])


class TextsWithOrigin(list):
    """A list of texts that knows its origin, much as a pandas column knows its index."""

    def __init__(self, texts: Iterable[Any], origin: Origin) -> None:
        super().__init__(texts)
        self.origin = origin
        self.as_read = list(self)  # Once a user has sorted the list or added to it, the origin no longer fits.


def origin_of(texts: Any, count: int) -> Origin:
    """The origin of the `count` texts that a user handed in. A pandas index gives their ids."""
    if isinstance(texts, TextsWithOrigin) and texts == texts.as_read:
        return texts.origin
    ids: list[Json] = list(map(str, texts.index)) if hasattr(texts, "iloc") else [None] * count
    return Origin(range(count), ids)


def part_of(whole: Split, rows: Sequence[int], name: str) -> Split:
    """Some rows of a file's split, which keep their places in the file."""
    texts, labels = select(whole, rows)
    origin = origin_of(whole.texts, len(whole.texts)).only(rows)
    return Split(TextsWithOrigin(texts, origin.named(name)), labels)


def split_of(rows: Sequence[Row]) -> Split:
    """The texts and the labels of a file's rows."""
    origin = Origin([row.line for row in rows], [row.id for row in rows], rows[0].unit)
    return Split(TextsWithOrigin((row.text for row in rows), origin), [row.label for row in rows])
