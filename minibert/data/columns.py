"""Which of a table's columns play the four roles: the text, the second text of a pair, the label and the id."""

import functools
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import MinibertError, some
from .files import FlagError

MODEL_ROLES = ("text", "pair", "label")  # those that a model reads, and remembers
ROLES = (*MODEL_ROLES, "id")

# For each role, groups of names. The first group with a name in the header counts.
USUAL_NAMES = {
    "text": [
        ["text"],
        ["sentence", "review", "body", "content", "document", "message", "comment", "tweet", "question"]
        + ["abstract", "description", "utterance", "review text", "texts"],
        ["comment text", "question text", "tweet text", "full text"],
    ],
    "label": [
        ["label"],
        ["labels", "class", "category", "categories", "target", "sentiment", "topic", "topics"]
        + ["intent", "tag", "tags"],
        ["gold label", "is duplicate", "quality"],  # GLUE's MNLI, QQP and MRPC
        ["score", "rating", "stars"],
    ],
    "id": [["id"]],
}
# The same, for a table with a word in each row. Its id is that of the word's sentence.
WORD_NAMES = {
    "text": [["word", "token", "words", "tokens", "form"], ["text"]],
    "label": [["ner", "ner tag", "ner tags"], ["tag", "tags"], ["label", "labels"], ["entity"], ["upos"], ["pos"]],
    "id": [
        [f"{stem}{end}" for stem in ("sentence", "sent") for end in (" #", "#", " id", "id", " idx", " no", " number")],
        ["sentence", "sent"],
        ["doc id", "document id", "document"],
        ["id"],
    ],
}
USUAL_PAIRS = [("premise", "hypothesis"), ("question", "sentence"), ("#1 string", "#2 string")] + [
    (stem + first, stem + second)
    for stem in ("sentence", "text", "question")
    for first, second in (("1", "2"), (" 1", " 2"), (" a", " b"))
]

# What a cell may hold in a table with a column for each label.
YES = {"1", "1.0", "true", "t", "yes", "y", "x"}
NO = {"0", "0.0", "false", "f", "no", "n", ""}
MAX_ADVISED_COLUMNS = 30

Names = dict[str, list[str]]  # the columns of each role, such as {"text": ["title", "body"], "label": ["topic"]}
Candidates = dict[str, list[list[int]]]  # for each column of each role, the positions in the header that could be it


class NoLabelColumn(FlagError):
    """Labels are wanted, no column was named for them, and none has a usual name."""


@dataclass(frozen=True)
class Columns:
    """The names of columns that the user gave, if any."""

    text: tuple[str, ...] = ()  # several are joined
    pair: tuple[str, ...] = ()
    label: tuple[str, ...] = ()  # several are one per label
    id: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # of every column, for a file with no header
    labelled: bool = True  # whether labels are wanted
    remembered: "Columns | None" = None  # those that the model was trained on
    of_words: bool = False  # whether each row is to hold one word

    def given(self, role: str) -> tuple[str, ...]:
        return getattr(self, role)

    def in_training(self, role: str) -> tuple[str, ...]:
        return self.remembered.given(role) if self.remembered else ()

    def roles(self, header: Sequence[object]) -> set[str]:
        """The roles for which the header has a column."""
        return {role for role, columns in _candidates(self, header).items() if any(columns)}


class Layout(NamedTuple):
    """A table's header, and the columns that are read from it."""

    header: tuple[str, ...]
    positions: dict[str, list[int]]  # by role
    names: Names


@functools.lru_cache(maxsize=64)  # Each row of a JSON file brings its own header.
def locate(columns: Columns, header: tuple[str, ...]) -> Layout:
    """Find the wanted columns in a header. An error names all that is wrong with them at once."""
    candidates = _candidates(columns, header)
    if not columns.labelled:
        del candidates["label"]
    _check_candidates(columns, header, candidates)

    positions = {role: [position for (position,) in found] for role, found in candidates.items() if found}
    read = [position for role in MODEL_ROLES for position in positions.get(role, [])]
    if len(set(read)) < len(read):
        raise MinibertError("the text, the pair and the label must be different columns, each named once")
    names = {role: [header[at].strip() for at in positions[role]] for role in MODEL_ROLES if role in positions}
    return Layout(header, positions, names)


def name_key(name: object) -> str:
    """What is the same for "Review_Text" and "review text"."""
    start = str(name)[:200]  # A row that is tried as the header may hold long texts.
    return re.sub(r"[\s_-]+", " ", start).strip().casefold()


def _candidates(columns: Columns, header: Sequence[object]) -> Candidates:
    """A role goes to the columns that the user named, or else to the model's, or else to one with a usual name."""
    positions_by_key = defaultdict(list)
    for position, name in enumerate(header):
        positions_by_key[name_key(name)].append(position)

    def named(name: str) -> list[int]:
        alike = positions_by_key[name_key(name)]
        exact = [position for position in alike if str(header[position]) == name]
        return exact or alike

    found = {role: [named(name) for name in columns.given(role)] for role in ROLES}

    def free(*names: str) -> list[int]:
        taken = {position for role in MODEL_ROLES for column in found[role] for position in column}
        return sorted({position for name in names for position in named(name)} - taken)

    def usual(role: str) -> list[int]:
        for group in (WORD_NAMES if columns.of_words else USUAL_NAMES)[role]:
            if positions := free(*group):
                return positions
        return []

    for role in MODEL_ROLES:
        remembered = [free(name) for name in columns.in_training(role)]
        if role == "label" and sum(map(bool, remembered)) > 1:  # A table may have only some of the labels' columns.
            remembered = [positions for positions in remembered if positions]
        if not found[role] and all(remembered):
            found[role] = remembered
    if not found["text"] and len(usual("text")) != 1:
        for first, second in USUAL_PAIRS:
            if free(first) and named(second):
                found["text"] = [free(first)]
                found["pair"] = found["pair"] or [named(second)]
                break
    for role in USUAL_NAMES:
        if not found[role] and usual(role):
            found[role] = [usual(role)]
    return found


def _check_candidates(columns: Columns, header: tuple[str, ...], candidates: Candidates) -> None:
    """Refuse a wanted column that has no candidate, or several."""
    causes = []
    kind = MinibertError
    if missing := _missing(columns, candidates):
        flags = " and ".join(f"--{role}-column" for role in missing)
        them = "it" if len(missing) == 1 else "them"
        causes.append(f"{' and '.join(missing.values())} among {quoted(header)}: name {them} with {flags}")
        kind = FlagError
    for role, found in candidates.items():
        for positions in found:
            names = [header[position] for position in positions]
            if len(set(names)) > 1:
                causes.append(f"several columns could be the {role} ({some(names)}): name one with --{role}-column")
                kind = FlagError
            elif len(names) > 1:
                causes.append(f"several columns could be the {role} ({some(names)}): rename all but one")
    if columns.labelled and not candidates["label"]:
        kind = NoLabelColumn
    if causes:
        raise kind("; ".join(causes))


def _missing(columns: Columns, candidates: Candidates) -> dict[str, str]:
    """For each role that lacks a column, the words that say so."""
    missing = {}
    for role, found in candidates.items():
        absent = [name for name, positions in zip(columns.given(role), found, strict=False) if not positions]
        if absent:
            missing[role] = f"no column {quoted(absent)}"
        elif not found and role in ("text", "label"):
            missing[role] = f"no {role} column"
            if columns.in_training(role):
                missing[role] += f" (in training, {quoted(columns.in_training(role))})"
    return missing


def yes_or_no(cell: object) -> bool | None:
    """What a cell says in a label's own column, or None if it says neither."""
    word = "" if cell is None else str(cell).strip().casefold()
    if word in YES:
        return True
    return False if word in NO else None


def label_columns_advice(columns: Columns, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """The end of a message about a table with no label column, if several columns say only yes or no."""
    if not columns.labelled or columns.label or "label" in columns.roles(header):
        return ""
    whole_rows = [cells for cells in rows if len(cells) >= len(header)]
    flags = []
    for position, name in enumerate(header):
        column = [cells[position] for cells in whole_rows]
        is_binary = all(yes_or_no(cell) is not None for cell in column)
        is_filled = any(cell not in ("", None) for cell in column)
        if is_binary and is_filled and name.isprintable() and name.strip():
            flags.append(shell_flag("label-column", name))
    if len(flags) < 2:
        return ""
    advice = f"; if there is a column for each label, give {' '.join(flags[:MAX_ADVISED_COLUMNS])}"
    if len(flags) > MAX_ADVISED_COLUMNS:
        advice += " and so on"
    return advice


def shell_flag(name: str, value: str) -> str:
    """A flag and its value, as they are typed in a shell."""
    if value == "'":
        return f'--{name} "\'"'  # shlex would write this as a run of quotes that is hard to read.
    return f"--{name} {shlex.quote(value)}"


def describe(names: Names) -> str:
    """Such as "text from 'body'; label from 'topic'"."""
    return "; ".join(f"{role} from {quoted(columns)}" for role, columns in names.items())


def quoted(names: Sequence[str]) -> str:
    return some([repr(name) for name in names], 20)
