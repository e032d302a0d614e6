"""Files with a word and its tag on each line, and an empty line after each sentence: CoNLL-U, and CoNLL's columns."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import MinibertError, check_choice
from .files import display_name, problem, read_lines
from .tables import Split

SUFFIXES = (".conllu", ".conll", ".iob", ".iob2", ".bio")
CONLLU_COLUMNS = {"lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")
HEADER = re.compile(r"(text|words?|tokens?|form)\s.*\b(tags?|labels?|u?pos|ner)", re.IGNORECASE)
LINES_TO_JUDGE_BY = 1000
Sentence = list[list[str]]  # each word's fields


def is_tagged(path: str, encoding: str) -> bool:
    """By its name; or because it is CoNLL, or runs of two-field lines with empty lines between them."""
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    if suffix in SUFFIXES or suffix in (".csv", ".json", ".jsonl", ".parquet", ".xlsx") or not Path(path).is_file():
        return suffix in SUFFIXES
    top = [line.strip() for line in itertools.islice(read_lines(path, encoding), LINES_TO_JUDGE_BY)]
    if any(CONLLU_ROW.fullmatch(line) or line.startswith("-DOCSTART-") for line in top):
        return True
    runs = [list(run) for is_full, run in itertools.groupby(top, bool) if is_full]
    are_pairs = all(len(line.split()) == 2 for run in runs for line in run) and sum(len(run) > 1 for run in runs) > 1
    return are_pairs and not (HEADER.fullmatch(runs[0][0]) and runs[0][0].lower().startswith("text"))


def read_tagged(path: str, encoding: str, column: str | None = None) -> Split:
    """Each sentence's words and tags: CoNLL-U's `column`, by default upos, or else each line's last field.

    A tag is None where CoNLL-U gives none.
    """
    name, lines = display_name(path), [line.removesuffix("\n") for line in read_lines(path, encoding)]
    is_conllu = any(map(CONLLU_ROW.fullmatch, lines[:LINES_TO_JUDGE_BY]))
    if column and not is_conllu:
        raise MinibertError(f"{name} has no named columns, and its last is the tag: drop --label-column")
    check_choice("label_column", column := (column or "upos").lower(), CONLLU_COLUMNS)

    sentences = list(_sentences(path, lines, is_conllu))
    if all(len(sentence) == 1 for sentence in sentences):
        raise MinibertError(f"{name} has no sentence of two words or more: only a sentence's end has an empty line")
    is_numbered = all(len(row) > 2 and row[0].isdecimal() for sentence in sentences for row in sentence)
    place, missing = CONLLU_COLUMNS[column] if is_conllu else -1, "_" if column != "feats" else None
    tags = [[None if row[place] == missing else row[place] for row in sentence] for sentence in sentences]
    if not any(map(any, tags)):
        raise MinibertError(f"every tag in {name} is _: name another of CoNLL-U's columns with --label-column")
    return Split([[row[is_numbered] for row in sentence] for sentence in sentences], tags)


def _sentences(path: str, lines: list[str], is_conllu: bool) -> Iterator[Sentence]:
    width = 10 if is_conllu else None
    for has_words, run in itertools.groupby(enumerate(lines, 1), lambda numbered: bool(numbered[1].strip())):
        sentence = []
        for number, line in run if has_words else ():
            is_comment = line.startswith("#") if is_conllu else re.match(r"# \S+ = |-DOCSTART-", line)
            if is_comment or number == 1 and HEADER.fullmatch(line.strip()):
                continue
            # Only a tab or a space parts fields: a word may be a no-break space.
            between = "\t" if is_conllu else r" *\t[\t ]*" if "\t" in line else " +"
            fields = re.split(between, line.strip("\t "))
            if len(fields) != (width := width or max(2, len(fields))):
                raise problem(
                    path, number, f"found {len(fields)} field(s), where {width} should have tabs or spaces between"
                )
            if not is_conllu or fields[0].isdecimal():  # 1-2 is a span of the next words, and 8.1 a word left unsaid
                sentence.append(fields)
        if sentence:
            yield sentence
