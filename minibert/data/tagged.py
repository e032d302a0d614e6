"""Files with a word and its tag on each line, and an empty line after each sentence: CoNLL-U, and CoNLL's columns."""

import itertools
import re
from pathlib import Path

from ..errors import MinibertError, check_choice
from .files import display_name, problem, read_lines
from .tables import Split

SUFFIXES = (".conllu", ".conll", ".iob", ".iob2", ".bio")
CONLLU_COLUMNS = {"lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")
LINES_TO_JUDGE_BY = 1000


def is_tagged(path: str, encoding: str) -> bool:
    """By its name; or because it is CoNLL-U, or runs of two-field lines with empty lines between them."""
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    if suffix in SUFFIXES or suffix in (".csv", ".json", ".jsonl", ".parquet", ".xlsx") or not Path(path).is_file():
        return suffix in SUFFIXES
    top = [line.strip() for line in itertools.islice(read_lines(path, encoding), LINES_TO_JUDGE_BY)]
    runs = [list(run) for is_full, run in itertools.groupby(top, bool) if is_full]
    are_pairs = all(len(line.split()) == 2 for run in runs for line in run)
    return any(map(CONLLU_ROW.fullmatch, top)) or are_pairs and sum(len(run) > 1 for run in runs) > 1


def read_tagged(path: str, encoding: str, column: str | None = None) -> Split:
    """Each sentence's words, and its tags: CoNLL-U's `column`, by default upos, or else each line's last field."""
    lines = list(enumerate((line.removesuffix("\n") for line in read_lines(path, encoding)), 1))
    is_conllu = any(CONLLU_ROW.fullmatch(line) for _, line in lines[:LINES_TO_JUDGE_BY])
    if column and not is_conllu:
        raise MinibertError(f"{display_name(path)} has no named columns, and its last is the tag: drop --label-column")
    check_choice("label_column", column := (column or "upos").lower(), CONLLU_COLUMNS)

    split, width = Split([], []), None
    for has_words, run in itertools.groupby(lines, lambda numbered: bool(numbered[1].strip())):
        words, tags = [], []
        for number, line in run if has_words else ():
            # Only a tab or a space parts fields: a word may be a no-break space.
            fields = (
                line.split("\t") if is_conllu else re.split(r" *\t[\t ]*" if "\t" in line else " +", line.strip("\t "))
            )
            is_comment = line.startswith("#") if is_conllu else re.match(r"# \S+ = ", line)
            if is_comment or fields[0] == "-DOCSTART-":
                continue
            width = 10 if is_conllu else width or max(2, len(fields))
            if len(fields) != width or is_conllu and not CONLLU_ROW.fullmatch(line):
                expected = (
                    "CoNLL-U's ten fields, with tabs between"
                    if is_conllu
                    else f"{width} fields: a word first, a tag last"
                )
                raise problem(path, number, f"found {len(fields)} field(s), and expected {expected}")
            if not is_conllu or fields[0].isdecimal():  # 1-2 is a span of the next words, and 8.1 a word left unsaid
                words.append(fields[1 if is_conllu else 0])
                tags.append(fields[CONLLU_COLUMNS[column] if is_conllu else -1])
        if words:
            split.texts.append(words)
            split.labels.append(tags)
    if not split.texts:
        raise MinibertError(f"{display_name(path)} has no tagged words")
    return split
