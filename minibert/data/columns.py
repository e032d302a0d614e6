"""Which of a table's columns hold the text, the label and the id."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import MinibertError, some

# For each role, groups of names. The first group with a name in the header counts.
USUAL = {
    "text": [
        ["text"],
        ["sentence", "review", "body", "content", "document", "message", "comment", "tweet", "question"]
        + ["abstract", "description", "utterance", "review text", "texts"],
        ["comment text", "question text", "tweet text", "full text"],
    ],
    "pair": [],
    "label": [
        ["label"],
        ["labels", "class", "category", "categories", "target", "sentiment", "topic", "topics"]
        + ["intent", "tag", "tags"],
        ["gold label", "is duplicate", "quality"],  # GLUE's MNLI, QQP and MRPC
        ["score", "rating", "stars"],
    ],
    "id": [["id"]],
}
USUAL_PAIRS = [("premise", "hypothesis"), ("question", "sentence"), ("#1 string", "#2 string")] + [
    (stem + first, stem + second)
    for stem in ("sentence", "text", "question")
    for first, second in (("1", "2"), (" 1", " 2"), (" a", " b"))
]
MODEL_ROLES = ("text", "pair", "label")  # those that a model reads, and remembers

Names = dict[str, list[str]]  # the columns of each role, such as {"text": ["title", "body"], "label": ["topic"]}


class NoLabelColumn(MinibertError):
    """Labels are wanted, no column was named for them, and none has a usual name."""


class ColumnError(Exception):
    """What is wrong with a header. A reader adds where the header is, and raises that as a `kind` of error."""

    def __init__(self, cause: str, kind: type[MinibertError] = MinibertError) -> None:
        super().__init__(cause)
        self.kind = kind


class Found(NamedTuple):
    positions: dict[str, list[int]]
    names: Names
    header: tuple[str, ...]


def plain(name: object) -> str:
    return re.sub(r"[\s_-]+", " ", str(name)[:200]).strip().casefold()


@dataclass(frozen=True)
class Columns:
    """The names that the user gave, if any."""

    text: tuple[str, ...] = ()  # several are joined
    pair: tuple[str, ...] = ()
    label: tuple[str, ...] = ()  # several are one per label
    id: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # of every column, for a file with no header
    labelled: bool = True
    remembered: "Columns | None" = None  # those that the model was trained on

    def candidates(self, header: Sequence[object]) -> dict[str, list[list[int]]]:
        """For each column of each role, the positions that could be it: by a flag, the model, or a usual name."""
        places = defaultdict(list)
        for position, name in enumerate(header):
            places[plain(name)].append(position)

        def named(name: str) -> list[int]:
            alike = places[plain(name)]
            return [position for position in alike if str(header[position]) == name] or alike

        def free(*names: str) -> list[int]:
            taken = {position for role in MODEL_ROLES for column in found[role] for position in column}
            return sorted({position for name in names for position in named(name)} - taken)

        def usual(role: str) -> list[int]:
            return next(filter(None, (free(*names) for names in USUAL[role])), [])

        found = {role: [named(name) for name in getattr(self, role)] for role in USUAL}
        for role in MODEL_ROLES:
            remembered = [free(name) for name in getattr(self.remembered, role, ())]
            if not found[role] and all(remembered):
                found[role] = remembered
        if not found["text"] and len(usual("text")) != 1:
            for first, second in USUAL_PAIRS:
                if free(first) and named(second):
                    found["text"], found["pair"] = [free(first)], found["pair"] or [named(second)]
                    break
        for role in ("text", "label", "id"):
            if not found[role] and usual(role):
                found[role] = [usual(role)]
        return found

    def roles(self, header: Sequence[object]) -> set[str]:
        """Those for which the header has a column."""
        return {role for role, columns in self.candidates(header).items() if any(columns)}

    def likeness(self, rows: Sequence[Sequence[object]]) -> list[tuple[bool, ...]]:
        """How much each of a table's first rows looks like its header; () for not at all.

        A title may well be the one word "Review", and a row of data may have the label "question".
        """
        result: list[tuple[bool, ...]] = []
        widest = 0
        for cells in rows:
            width, roles = sum(map(bool, cells)), self.roles(cells)
            is_named = bool(self.text) or "id" in roles or "pair" in roles or "text" in map(plain, cells)
            is_data = 1 < width <= widest and not ("label" in roles or is_named)
            result.append(("label" in roles, is_named, width > 1) if "text" in roles and not is_data else ())
            widest = max(widest, width)
        return result


@functools.lru_cache(maxsize=64)  # JSON rows each bring their own header
def locate(columns: Columns, header: tuple[str, ...]) -> Found:
    """The columns that are wanted. An error names all that is wrong with them."""
    candidates = columns.candidates(header)
    if not columns.labelled:
        del candidates["label"]
    if causes := _missing(columns, header, candidates) + _ambiguous(header, candidates):
        lacks_label = columns.labelled and not candidates["label"]
        raise ColumnError("; ".join(causes), NoLabelColumn if lacks_label else MinibertError)
    positions = {role: [column[0] for column in found] for role, found in candidates.items() if found}
    read = [position for role in MODEL_ROLES for position in positions.get(role, [])]
    if len(set(read)) < len(read):
        raise ColumnError("the text, the pair and the label must be different columns, each named once")
    names = {role: [header[at].strip() for at in positions[role]] for role in MODEL_ROLES if role in positions}
    return Found(positions, names, header)


def _missing(columns: Columns, header: tuple[str, ...], candidates: dict[str, list[list[int]]]) -> list[str]:
    missing = {}
    for role, found in candidates.items():
        if absent := [name for name, column in zip(getattr(columns, role), found, strict=False) if not column]:
            missing[role] = f"no column {quoted(absent)}"
        elif not found and role in ("text", "label"):
            remembered = getattr(columns.remembered, role, ())
            missing[role] = f"no {role} column" + (f" (in training, {quoted(remembered)})" if remembered else "")
    if not missing:
        return []
    flags = " and ".join(f"--{role}-column" for role in missing)
    them = "it" if len(missing) == 1 else "them"
    return [f"{' and '.join(missing.values())} among {quoted(header)}: name {them} with {flags}"]


def _ambiguous(header: tuple[str, ...], candidates: dict[str, list[list[int]]]) -> list[str]:
    causes = []
    for role, found in candidates.items():
        for names in ([header[position] for position in column] for column in found if len(column) > 1):
            remedy = f"name one with --{role}-column" if len(set(names)) > 1 else "rename all but one"
            causes.append(f"several columns could be the {role} ({some(names)}): {remedy}")
    return causes


def describe(names: Names) -> str:
    return "; ".join(f"{role} from {quoted(columns)}" for role, columns in names.items())


def quoted(names: Sequence[str]) -> str:
    return some([repr(name) for name in names], 20)
