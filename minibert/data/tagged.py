"""Files with a word and its tag on each line, and an empty line after each sentence: CoNLL-U, and CoNLL's columns."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import MinibertError, check_choice
from .files import display_name, peek, problem, read_lines
from .rows import Row, Source
from .tagged_json import read_tagged_json

SUFFIXES = (".conllu", ".conll", ".iob", ".iob2", ".bio")
TABLES = (".csv", ".parquet", ".xlsx")
CONLLU_COLUMNS = {"lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")
HEADER = re.compile(r"(text|words?|tokens?|form)\s.*\b(tags?|labels?|u?pos|ner)", re.IGNORECASE)
LINES_TO_JUDGE_BY = 1000
Sentence = tuple[int, list[list[str]]]  # its first line, and each word's fields


def is_tagged(path: str, encoding: str) -> bool:
    """By its name; or because it is CoNLL, or runs of two-field lines with empty lines between them."""
    if (suffix := _suffix(path)) in (*SUFFIXES, *TABLES, ".json", ".jsonl") or not Path(path).is_file():
        return suffix in SUFFIXES
    top = [line.strip() for line in itertools.islice(read_lines(path, encoding), LINES_TO_JUDGE_BY)]
    if any(CONLLU_ROW.fullmatch(line) or line.startswith("-DOCSTART-") for line in top):
        return True
    runs = [list(run) for is_full, run in itertools.groupby(top, bool) if is_full]
    are_pairs = all(len(line.split()) == 2 for run in runs for line in run) and sum(len(run) > 1 for run in runs) > 1
    return are_pairs and not (HEADER.fullmatch(runs[0][0]) and runs[0][0].lower().startswith("text"))


def is_json(source: Source) -> bool:
    return (source.format or _suffix(source.path)[1:]) in ("json", "jsonl", "ndjson")


def read_tagged(source: Source) -> Iterator[Row]:
    """Each sentence's words and tags: CoNLL-U's label column, by default upos, or else each line's last field.

    A tag is None where CoNLL-U gives none.
    """
    if is_json(source):
        return read_tagged_json(source)
    name, column, is_labelled = display_name(source.path), source.columns.label, source.columns.labelled
    if source.format or source.separator or _suffix(source.path) in TABLES or Path(source.path).is_dir():
        kinds = "CoNLL-U, JSON Lines, or a word and its tag on each line with a tab or a space between"
        raise MinibertError(f"{name} cannot be read as tagged words, which come as {kinds}")
    top, lines = peek((line.removesuffix("\n") for line in read_lines(source.path, source.encoding)), LINES_TO_JUDGE_BY)
    is_conllu = _suffix(source.path) == ".conllu" and any(line.count("\t") > 2 for line in top)
    is_conllu = is_conllu or any(map(CONLLU_ROW.fullmatch, top))
    if column and not is_conllu:
        raise MinibertError(f"{name} has no named columns, and its last is the tag: drop --label-column")
    remembered = [name for name in getattr(source.columns.remembered, "label", ()) if name in CONLLU_COLUMNS]
    check_choice("label_column", kind := ("upos", *remembered, *column)[-1].lower(), CONLLU_COLUMNS)

    first, sentences = peek(_sentences(source.path, lines, is_conllu, is_labelled), LINES_TO_JUDGE_BY)
    if is_labelled and all(len(rows) == 1 for _, rows in first):
        raise MinibertError(f"{name} has no sentence of two words or more: only a sentence's end has an empty line")
    word = is_conllu or all(len(row) > 2 and row[0].isdecimal() for _, rows in first for row in rows)  # 0 is a number
    tag, missing = CONLLU_COLUMNS[kind] if is_conllu else -1, "_" if kind != "feats" else None
    if is_labelled and all(row[tag] == missing for _, rows in first for row in rows):
        raise MinibertError(f"every tag in {name} is _: name another of CoNLL-U's columns with --label-column")
    columns = {"label": [kind]} if is_conllu and is_labelled else None
    return (
        Row(
            line,
            [row[word] for row in rows],
            [None if row[tag] == missing else row[tag] for row in rows],
            None,
            columns,
        )
        for line, rows in sentences
    )


def _suffix(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def _sentences(path: str, lines: Iterator[str], is_conllu: bool, is_labelled: bool) -> Iterator[Sentence]:
    width = 10 if is_conllu else None
    for has_words, run in itertools.groupby(enumerate(lines, 1), lambda numbered: bool(numbered[1].strip())):
        sentence, start = [], 0
        for number, line in run if has_words else ():
            is_comment = line.startswith("#") if is_conllu else re.match(r"# \S+ = |-DOCSTART-", line)
            if is_comment or number == 1 and HEADER.fullmatch(line.strip()):
                continue
            # Only a tab or a space parts fields: a word may be a no-break space.
            between = "\t" if is_conllu else r" *\t[\t ]*" if "\t" in line else " +"
            fields = re.split(between, line.strip("\t "))
            if len(fields) != (width := width or max(1 + is_labelled, len(fields))):
                raise problem(
                    path, number, f"found {len(fields)} field(s), where {width} should have tabs or spaces between"
                )
            if is_conllu and not CONLLU_ROW.fullmatch(line.strip("\t ")):
                raise problem(path, number, f"{fields[0]!r:.60} is no word's number, such as 3, 3-4 or 3.1")
            if not is_conllu or fields[0].isdecimal():  # 1-2 is a span of the next words, and 8.1 a word left unsaid
                sentence.append(fields)
                start = start or number
        if sentence:
            yield start, sentence
