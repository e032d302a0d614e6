"""Which of a table's columns hold the text, the label and the id."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import some

USUAL = {
    "text": ("text", "sentence", "review", "body", "content", "document", "message", "comment", "tweet", "question")
    + ("abstract", "description", "utterance", "review text", "texts"),
    "label": ("label", "labels", "class", "category", "categories", "target", "sentiment", "topic", "topics")
    + ("intent", "tag", "tags"),
    "id": ("id",),
    "pair": (),
}


class ColumnError(Exception):
    pass


def plain(name: object) -> str:
    return re.sub(r"[\s_-]+", " ", "" if name is None else str(name)).strip().casefold()


@dataclass(frozen=True)
class Columns:
    """The names that the user gave, if any."""

    text: str | None = None
    label: str | None = None
    pair: str | None = None
    id: str | None = None
    names: tuple[str, ...] = ()  # of every column, for a file with no header
    labelled: bool = True

    def matches(self, role: str, header: Sequence[object]) -> list[int]:
        wanted = [plain(given)] if (given := getattr(self, role)) else USUAL[role]
        found = [index for index, name in enumerate(header) if plain(name) in wanted]
        # A column called just "text" or "label" settles the matter.
        return [index for index in found if plain(header[index]) == role] or found

    def likeness(self, rows: Sequence[Sequence[object]]) -> list[tuple[bool, ...]]:
        """How much each of a table's first rows looks like its header; () for not at all.

        A title may well be the one word "Review", and a row of data may have the label "question".
        """
        result: list[tuple[bool, ...]] = []
        widest = 0
        for cells in rows:
            width, has_label = sum(map(bool, cells)), bool(self.matches("label", cells))
            is_named = bool(self.text or self.matches("id", cells)) or "text" in map(plain, cells)
            is_data = 1 < width <= widest and not (has_label or is_named)
            result.append((has_label, is_named, width > 1) if self.matches("text", cells) and not is_data else ())
            widest = max(widest, width)
        return result


@functools.lru_cache(maxsize=64)  # JSON rows each bring their own header
def locate(columns: Columns, header: tuple[object, ...]) -> dict[str, int]:
    """The position of each column that is wanted."""
    positions = {}
    for role in ("text", "pair", "label", "id") if columns.labelled else ("text", "pair", "id"):
        given, found = getattr(columns, role), columns.matches(role, header)
        if len(found) > 1:
            names = some([header[index] for index in found])
            raise ColumnError(f"several columns could be the {role} ({names}): name one with --{role}-column")
        if found:
            positions[role] = found[0]
        elif given or role in ("text", "label"):
            what = f"column {given!r}" if given else f"{role} column"
            raise ColumnError(f"no {what} among {some([repr(n) for n in header], 20)}: name it with --{role}-column")
    if len({positions[role] for role in positions if role != "id"}) < len(positions.keys() - {"id"}):
        raise ColumnError("the text, the pair and the label must be different columns")
    return positions
