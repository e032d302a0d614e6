"""Files with a word and its tag on each line, and an empty line after each sentence: CoNLL-U, and CoNLL's columns."""

import itertools
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import MinibertError, check_choice
from .files import display_name, peek, problem, read_lines, suffix_of
from .rows import Row, Source
from .tagged_json import read_tagged_json

SUFFIXES = ("conllu", "conll", "iob", "iob2", "bio")
TABLES = ("csv", "parquet", "xlsx")
CONLLU_COLUMNS = {"lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")
HEADER = re.compile(r"(text|words?|tokens?|form)\s(.*[\s_])?(tags?|labels?|u?pos|ner|entity)", re.IGNORECASE)
ENTITY_TAG = re.compile(r"O|[BIELSU]-.+")
QUOTED = re.compile(r'"(?=.*(,|""))((?:[^"]|"")+)"')  # as a spreadsheet saves a word with a comma or a quote
LINES_TO_JUDGE_BY = 1000
Sentence = tuple[int, list[list[str]]]  # its first line, and each word's fields


def is_json(source: Source) -> bool:
    return (source.format or suffix_of(source.path)) in ("json", "jsonl", "ndjson")


def is_tagged(source: Source, known_tags: Collection[str] = ()) -> bool:
    """By its name, or by its first lines. Lines of two words are plain text unless they end in `known_tags`, if any."""
    columns, suffix = source.columns, suffix_of(source.path)
    if (source.format or suffix) in SUFFIXES:
        return True
    if not Path(source.path).is_file() or suffix in TABLES or source.separator or columns.names:
        return False
    if is_json(source):
        with suppress(MinibertError):
            return bool(list(itertools.islice(read_tagged_json(source), 20)))
        return False
    if source.format or columns.text:
        return False
    top = [line.strip() for line in itertools.islice(read_lines(source.path, source.encoding), LINES_TO_JUDGE_BY)]
    if _is_conllu(top) or any(line.startswith("-DOCSTART-") for line in top):
        return True
    runs = [[line.split() for line in run] for is_full, run in itertools.groupby(top, bool) if is_full]
    rows = [row for run in runs for row in run]
    if not all(len(row) == 2 for row in rows) or sum(len(run) > 1 for run in runs) < 2 or rows[0][0].lower() == "text":
        return False
    return not known_tags or 2 * sum(tag in known_tags for _, tag in rows) > len(rows)


def read_tagged(source: Source) -> Iterator[Row]:
    """Each sentence's words, and their tags. A tag is None where the file gives none."""
    if is_json(source):
        return read_tagged_json(source)
    name, suffix = display_name(source.path), suffix_of(source.path)
    is_table = source.separator or source.columns.names or (source.format or suffix) in TABLES
    if is_table or Path(source.path).is_dir():
        kinds = "CoNLL-U, JSON Lines, or a word and its tag on each line with a tab or a space between"
        raise MinibertError(f"{name} cannot be read as tagged words, which come as {kinds}")
    lines: Iterator[str] = (line.removesuffix("\n") for line in read_lines(source.path, source.encoding))
    top, lines = peek(lines, LINES_TO_JUDGE_BY)
    is_conllu = (
        _is_conllu(top) or suffix == "conllu" and any(len(line.split()) == 10 for line in top if line[:1] != "#")
    )
    first, sentences = peek(_sentences(source, lines, is_conllu, any("\t" in line for line in top)), LINES_TO_JUDGE_BY)
    if not first:
        return iter(())
    if source.columns.labelled and all(len(rows) == 1 for _, rows in first):
        raise MinibertError(f"{name} has no sentence of two words or more: only a sentence's end has an empty line")

    kind = _conllu_column(source) if is_conllu else None
    word, tag = (1, CONLLU_COLUMNS[kind]) if kind else _plain_columns(source, [rows for _, rows in first])
    missing = None if kind == "feats" else "_"  # to have no features is a tag too
    if source.columns.labelled and all(row[tag] == missing for _, rows in first for row in rows):
        raise MinibertError(f"every tag in {name} is _: tag its words, or name another column with --label-column")
    remembered = {"label": [kind]} if kind and source.columns.labelled else None
    return (
        Row(
            line,
            [row[word] for row in rows],
            [None if row[tag] == missing else row[tag] for row in rows],
            None,
            remembered,
        )
        for line, rows in sentences
    )


def _is_conllu(top: list[str]) -> bool:
    """A table may have ten columns too, and numbers in the first. But it has no sentences."""
    rows = [line for line in top if line.strip() and not line.startswith("#")]
    return 0 < len(rows) < len(top) and rows[0][0] in "01" and CONLLU_ROW.fullmatch(rows[0].strip()) is not None


def _conllu_column(source: Source) -> str:
    """By the flag, or else as in training."""
    trained = [name for name in getattr(source.columns.remembered, "label", ()) if name in CONLLU_COLUMNS]
    column = (source.columns.label or trained or ["upos"])[-1].lower()
    check_choice("label_column", column, CONLLU_COLUMNS)
    return column


def _plain_columns(source: Source, sentences: list[list[list[str]]]) -> tuple[int, int]:
    """The places of the word and of the tag. The tag is the last field that marks entities, or else the last."""
    columns, places = source.columns, list(range(len(sentences[0][0])))
    for name in (*columns.text, *columns.label):
        if not name.isdecimal() or int(name) - 1 not in places:
            raise MinibertError(
                f"{display_name(source.path)} has no column {name!r}: give its number, 1 to {len(places)}"
            )
    is_numbered = all(row[0].isdecimal() for rows in sentences for row in rows)
    if is_numbered and len(places) > 1 + columns.labelled:
        del places[0]
    marking = [at for at in places if all(ENTITY_TAG.fullmatch(row[at]) for rows in sentences for row in rows)]
    tag = int(columns.label[-1]) - 1 if columns.label else (marking or places)[-1]
    word = int(columns.text[-1]) - 1 if columns.text else next((at for at in places if at != tag), tag)
    return word, tag


def _sentences(source: Source, lines: Iterator[str], is_conllu: bool, has_tabs: bool) -> Iterator[Sentence]:
    width, reason = (10, "CoNLL-U has 10, with tabs between") if is_conllu else (0, "")
    comment = re.compile("#" if is_conllu else "# [^\t]|-DOCSTART-" if has_tabs else "# .+ = |-DOCSTART-")
    for has_words, run in itertools.groupby(enumerate(lines, 1), lambda numbered: bool(numbered[1].strip())):
        sentence, start = [], 0
        for number, line in run if has_words else ():
            if comment.match(line) or number == 1 and HEADER.fullmatch(line.strip()):
                continue
            # Only a tab or a space parts fields: a word may be a no-break space.
            between = "\t" if is_conllu else r" *\t[\t ]*" if "\t" in line else " +"
            fields = re.split(between, line.strip("\t "))
            if not width:
                width = max(len(fields), 2 if source.columns.labelled else 1)
                reason = f"line {number} has {width}" if len(fields) == width else "a word and its tag are needed"
            if len(fields) != width:
                raise problem(source.path, number, f"found {len(fields)} field(s), but {reason}")
            if is_conllu and not CONLLU_ROW.fullmatch(line.strip("\t ")):
                raise problem(source.path, number, f"{fields[0]!r:.60} is no word's number, such as 3, 3-4 or 3.1")
            if not is_conllu or fields[0].isdecimal():  # 1-2 is a span of the next words, and 8.1 a word left unsaid
                sentence.append(fields if is_conllu else list(map(_unquoted, fields)))
                start = start or number
        if sentence:
            yield start, sentence


def _unquoted(field: str) -> str:
    return quoted[2].replace('""', '"') if (quoted := QUOTED.fullmatch(field)) else field
