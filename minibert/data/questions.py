"""Questions, their contexts and the spans of their answers: from Python's lists, or from a file.

In a file, the question is the row's text, the context its pair, and the answer its label.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from ..errors import MinibertError, in_command, silent, some
from .arrays import as_list, as_texts, each_text
from .columns import Columns, name_key, quoted, yes_or_no
from .files import FlagError, peek, placed
from .labels import is_blank
from .rows import Json, Row, Source, Split
from .tables import read_rows

Span = tuple[int, int]  # of characters, so that the answer is `context[start:end]`
USUAL_NAMES = {
    "pair": ("context", "passage", "paragraph", "document", "text"),
    "label": ("answers", "answer", "answer text"),
}
MIN_SOUND_SHARE = 0.8  # of a file's first rows, if a column that the user names is to be taken for answers
OBJECT_AS_TEXT = re.compile(r"""\s*\[?\{\s*['"](text|answer_start)['"]:""")
START_NAMES = ("answer start", "start")


def each_question(texts: Any) -> Iterator[tuple[str, str]]:
    for text in each_text(texts):
        if isinstance(text, str):
            remedy = "give the context with --pair" if in_command.get() else "give (question, context)"
            raise MinibertError(f"the question {text!r:.60} has no context: {remedy}")
        yield text


def as_answered(texts: Any, spans: Any) -> Split:
    """Pairs of (question, context), and for each a list of its right answers, which is empty if it has none."""
    pairs = list(each_question(as_texts(texts)))
    given = as_list(spans, "spans")
    if len(pairs) != len(given) or not pairs:
        raise MinibertError(f"there are {len(pairs):,} questions and {len(given):,} spans")
    return Split(pairs, [_as_spans(given[index], context, index) for index, (_, context) in enumerate(pairs)])


def _as_spans(given: Any, context: str, index: int) -> list[Span]:
    if is_blank(given) and not isinstance(given, str):
        return []
    spans = [given] if _is_span(given) else given
    if isinstance(spans, str | dict) or not hasattr(spans, "__len__") or not all(map(_is_span, spans)):
        raise MinibertError(
            f"the answer to question {index} is {given!r:.60}, where (start, end) in characters of its context is "
            "needed; or a list of those, or None"
        )
    for start, end in spans:
        if not 0 <= start < end <= len(context) or context[start:end].isspace():
            raise MinibertError(
                f"the span ({start}, {end}) of question {index} holds no text of its context, which has "
                f"{len(context):,} characters: mend it, or give None for no answer"
            )
    return [(int(start), int(end)) for start, end in spans]


def _is_span(value: Any) -> bool:
    return hasattr(value, "__len__") and len(value) == 2 and all(isinstance(each, Integral) for each in value)


def has_questions(source: Source) -> bool:
    """Whether a file's first rows have questions, with answers that stand in their contexts, and no labels."""
    if not Path(source.path).is_file():  # A pipe can be read only once.
        return False
    try:
        with silent():
            rows, _ = peek(_with_contexts(source))
    except MinibertError:
        return False
    names = list(rows[0].cells or ()) if rows else []
    is_asked = "question" in map(name_key, names) or source.columns.in_training("pair")
    if not is_asked or "label" in Columns().roles(names):
        return False

    if any("answer_start" in str(row.cells).lower() for row in rows):  # Any fault is then for the reader to name.
        return True
    sound = []
    for row in rows:
        with suppress(MinibertError):
            sound.append(_with_answers(source, row))
    # A classifier's labels, such as "no", may be found in some contexts by chance.
    if source.columns.label and len(sound) < MIN_SOUND_SHARE * len(rows):
        return False
    return len(sound) == len(rows) or any(row.label for row in sound)


def read_questions(source: Source) -> Iterator[Row]:
    """Rows whose text is (question, context). If labels are wanted, a row's label is the spans of its answers."""
    faults: list[tuple[Row, MinibertError]] = []
    for row in _with_contexts(source):
        if source.columns.labelled:
            try:
                row = _with_answers(source, row)
            except FlagError as error:  # A column is missing, and so likely in every row.
                raise placed(error, _place(source, row)) from None
            except MinibertError as error:
                faults.append((row, error))
                continue
        yield row if source.keeps_cells else row._replace(cells=None)
    if faults:
        (first, fault), *others = faults
        lines = [row.line for row, _ in others]
        advice = f"; {len(lines):,} more row(s) are at fault, on {first.unit} {some(lines)}" if lines else ""
        raise placed(fault, _place(source, first), advice)


def _with_contexts(source: Source) -> Iterator[Row]:
    """The rows with all their cells. An answer may be a list or an object, so it is not read as a table's label."""
    columns = source.columns
    remembered = Columns(columns.in_training("text") or ("question",), columns.in_training("pair"))
    unlabelled = replace(columns, label=(), labelled=False, remembered=remembered)
    for row in read_rows(replace(source, columns=unlabelled, keeps_cells=True)):
        if isinstance(row.text, str):
            try:
                row = _with_context(source, row)
            except MinibertError as error:
                raise placed(error, _place(source, row)) from None
        yield row


def _with_context(source: Source, row: Row) -> Row:
    assert isinstance(row.text, str)
    name = _column(source, "pair", row)
    context = (row.cells or {})[name]
    if isinstance(context, list | dict):
        raise FlagError(f"the context in {name!r} is a list or an object: make it a string, or give --pair-column")
    return row._replace(text=(row.text, _as_text(context)), columns=(row.columns or {}) | {"pair": [name]})


def _with_answers(source: Source, row: Row) -> Row:
    cells = {name_key(name): cell for name, cell in (row.cells or {}).items()}
    name = _column(source, "label", row)
    starts = next((cells[key] for key in START_NAMES if key in cells), None)
    answers = [] if yes_or_no(cells.get("is impossible")) else _answers(cells[name_key(name)], starts)
    spans = [_find(text, start, row.text[1]) for text, start in answers if text.strip()]
    return row._replace(label=spans, columns=(row.columns or {}) | {"label": [name]})


def _column(source: Source, role: str, row: Row) -> str:
    """The column of a role: the one that the user named, or else the model's, or else one with a usual name."""
    given = source.columns.given(role)
    if len(given) > 1:
        raise MinibertError(f"give one --{role}-column: several right answers go in one list")
    taken = [name for names in (row.columns or {}).values() for name in names]
    free = {name_key(name): name for name in row.cells or () if name.strip() not in taken}
    for key in map(name_key, given or (*source.columns.in_training(role), *USUAL_NAMES[role])):
        if key in free:
            return free[key]
    missing = f"column {quoted(given)}" if given else f"{'context' if role == 'pair' else 'answer'} column"
    if not row.cells:
        raise MinibertError("a row needs a question and a context: give SQuAD's JSON, JSON Lines or a table")
    raise FlagError(f"no {missing} among {quoted(list(row.cells))}: name it with --{role}-column")


def _answers(cell: Json, start: Json) -> list[tuple[str, Json]]:
    """Each answer's text, and any offset. SQuAD has a list of objects, and the hub an object of lists."""
    if isinstance(cell, str) and OBJECT_AS_TEXT.match(cell):  # pandas writes an object into a table's cell so.
        try:
            cell = ast.literal_eval(cell.strip())
        except (ValueError, SyntaxError, TypeError):
            raise MinibertError("the answer is a printed Python object: save the rows as JSON Lines") from None
    if isinstance(cell, dict):
        if "text" not in cell:
            raise MinibertError('an answer must be its text, or an object such as {"text": "Ada", "answer_start": 0}')
        return _answers(cell["text"], cell.get("answer_start", cell.get("start")))
    if not isinstance(cell, list):
        return [(_as_text(cell), start)]
    starts: Sequence[Json] = start if isinstance(start, list) else [start] + [None] * len(cell)
    if len(starts) < len(cell):
        raise MinibertError(f"there are {len(cell):,} answers and {len(starts):,} offsets: give one for each")
    return [answer for each, its_start in zip(cell, starts, strict=False) for answer in _answers(each, its_start)]


def _find(answer: str, given_start: Json, context: str) -> Span:
    """An answer with no offset is taken where it first stands as whole words, or else where it first stands at all."""
    text = answer.strip()
    found = re.search(rf"(?<!\w){re.escape(text)}(?!\w)", context) if is_blank(given_start) else None
    first = found.start() if found else context.find(text)
    if first < 0:
        raise MinibertError(
            f"the answer {answer!r:.60} is not in its context: copy it from there letter for letter, "
            "or leave it blank if the context has none"
        )
    if is_blank(given_start):
        return first, first + len(text)

    whole_number = re.fullmatch(r"\s*(\d{1,12})(\.0*)?\s*", str(given_start))  # pandas writes 12.0 beside a blank.
    if whole_number is None or not context.startswith(answer.rstrip(), int(whole_number[1])):
        raise MinibertError(
            f"the answer {answer!r:.60} is not at its offset, {given_start!r:.20}, but first at character {first}, "
            "counted from 0: mend the offset, or leave it out"
        )
    end = int(whole_number[1]) + len(answer.rstrip())
    return end - len(text), end


def _as_text(cell: Json) -> str:
    return "" if cell is None else str(cell)


def _place(source: Source, row: Row) -> str:
    where = source.at(row.line, row.unit)
    return where if row.id is None else f"{where} (id {row.id!r:.60})"
