"""Files with a word and its tag on each line, and an empty line after each sentence: CoNLL-U, and CoNLL's columns."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence

from ...errors import MinibertError, check_choice
from ..columns import Columns
from ..files import FlagError, peek, read_lines, suffix_of
from ..rows import Row, Source

SUFFIXES = ("conllu", "conll", "iob", "iob2", "bio")
SAMPLE_SIZE = 1000  # A file's layout is told from this many lines, and its columns from this many sentences.

CONLLU_WIDTH = 10
CONLLU_WORD = 1
CONLLU_TAGS = {"lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")

HEADER = re.compile(r"(text|words?|tokens?|form)\s(.*[\s_])?(tags?|labels?|u?pos|ner|entity)", re.IGNORECASE)
# A word may be "#", so a comment is known by what follows that sign.
COMMENT_AMONG_TABS = re.compile("# [^\t]|-DOCSTART-")
COMMENT_AMONG_SPACES = re.compile("# .+ = |-DOCSTART-")
COMMENT_AMONG_NUMBERS = re.compile("#|-DOCSTART-")  # Each word's line starts with its number.
# Only a tab or a space parts fields, since a word may be a no-break space.
TABS = re.compile(r" *\t[\t ]*")
SPACES = re.compile(" +")
ENTITY_TAG = re.compile(r"O|[BIMELSU][-_].+")
CHUNK_TAGS = {"B-NP", "I-NP"}  # CoNLL-2003 marks noun phrases in the field before its entities.
NUMBERED = re.compile(r"\s*\d+\s+\S")
QUOTED = re.compile(r'"(?=.*(,|""))((?:[^"]|"")+)"')  # as a spreadsheet saves a word with a comma or a quote

Fields = list[str]  # one word's line
Lines = Iterator[tuple[int, str]]  # each with its number
WordLines = Iterator[tuple[int, Fields]]  # An empty line has no fields.


def are_entity_tags(tags: Sequence[str]) -> bool:
    return all(map(ENTITY_TAG.fullmatch, tags)) and any(tag[0] in "BI" for tag in tags)


def is_conll(source: Source, known_tags: Collection[str]) -> bool:
    """Whether a file starts like one. Lines of two words are plain text unless they end in `known_tags`, if any."""
    lines = read_lines(source.path, source.encoding)
    top = [line.strip() for line in itertools.islice(lines, SAMPLE_SIZE)]
    if _is_conllu(top) or any(line.startswith("-DOCSTART-") for line in top):
        return True
    comment = _comment(top)
    rows = [line.split() for line in top if line and not comment.match(line)]
    sentence_lengths = [len(list(run)) for is_filled, run in itertools.groupby(top, bool) if is_filled]
    has_sentences = sum(length > 1 for length in sentence_lengths) >= 2
    if not has_sentences or len(set(map(len, rows))) != 1 or rows[0][0].lower() == "text":
        return False
    if len(rows[0]) != 2:
        return any(map(are_entity_tags, list(zip(*rows, strict=True))[1:]))
    return not known_tags or 2 * sum(tag in known_tags for _, tag in rows) > len(rows)


def read_conll(source: Source) -> Iterator[Row]:
    """Each sentence's words, and their tags. A tag is None where the file gives none."""
    is_labelled = source.columns.labelled
    top, lines = peek((line.removesuffix("\n") for line in read_lines(source.path, source.encoding)), SAMPLE_SIZE)
    has_ten_fields = any(len(line.split()) == CONLLU_WIDTH for line in top if not line.startswith("#"))
    is_conllu = _is_conllu(top) or (suffix_of(source.path) == "conllu" and has_ten_fields)
    numbered = enumerate(lines, 1)
    if top and HEADER.fullmatch(top[0].strip()):
        next(numbered)
    word_lines = _conllu_lines(source, numbered) if is_conllu else _plain_lines(source, numbered, _comment(top))

    first_sentences, sentences = peek(_sentences(word_lines), SAMPLE_SIZE)
    if not first_sentences:
        return
    if is_labelled and all(len(sentence) == 1 for _, sentence in first_sentences):
        cause = f"{source.name} has no sentence of two words or more"
        raise MinibertError(f"{cause}: only a sentence's end has an empty line")

    sample = [fields for _, sentence in first_sentences for fields in sentence]
    column = _conllu_column(source) if is_conllu else None
    word_at, tag_at = (CONLLU_WORD, CONLLU_TAGS[column]) if column else _plain_columns(source, sample)
    no_tag = None if column == "feats" else "_"  # To have no features is a tag too.
    if is_labelled and all(fields[tag_at] == no_tag for fields in sample):
        raise FlagError(f"every tag in {source.name} is _: tag its words, or name another column with --label-column")

    width = len(sample[0])
    names = {} if column else {"text": [_field_name(word_at, width)]}
    if is_labelled:
        names["label"] = [column or _field_name(tag_at, width)]
    for line, sentence in sentences:
        words = [fields[word_at] for fields in sentence]
        tags = [None if fields[tag_at] == no_tag else fields[tag_at] for fields in sentence]
        yield Row(line, words, tags, columns=names, format="CoNLL-U" if column else "CoNLL's columns")


def _sentences(word_lines: WordLines) -> Iterator[tuple[int, tuple[Fields, ...]]]:
    """Each sentence's first line, and its words."""
    for has_words, run in itertools.groupby(word_lines, key=lambda line: bool(line[1])):
        if has_words:
            numbers, words = zip(*run, strict=True)
            yield numbers[0], words


def _is_conllu(top: list[str]) -> bool:
    """A table may have ten columns too, and numbers in the first. But it has no comments or empty lines."""
    rows = [line for line in top if line.strip() and not line.startswith("#")]
    if not rows or len(rows) == len(top):
        return False
    return rows[0].startswith(("0", "1")) and CONLLU_ROW.fullmatch(rows[0].strip()) is not None


def _conllu_lines(source: Source, lines: Lines) -> WordLines:
    for number, line in lines:
        if not line.strip():
            yield number, []
        elif not line.startswith("#"):
            row = line.strip("\t ")
            fields = row.split("\t")
            if len(fields) != CONLLU_WIDTH:
                cause = f"found {len(fields)} field(s), but CoNLL-U has {CONLLU_WIDTH}, with tabs between"
                raise MinibertError(f"{source.at(number)}: {cause}")
            if not CONLLU_ROW.fullmatch(row):
                cause = f"{fields[0]!r:.60} is no word's number, such as 3, 3-4 or 3.1"
                raise MinibertError(f"{source.at(number)}: {cause}")
            if fields[0].isdecimal():  # 1-2 is a span of the next words, and 8.1 is a word that is left unsaid.
                yield number, fields


def _conllu_column(source: Source) -> str:
    """The name of the tags' column: by the flag, or else as in training."""
    trained_on = [name for name in source.columns.in_training("label") if name in CONLLU_TAGS]
    names = source.columns.label or trained_on or ["upos"]
    column = names[-1].lower()
    check_choice("label_column", column, CONLLU_TAGS)
    return column


def _comment(top: list[str]) -> re.Pattern[str]:
    """What a comment starts with, in a file that begins with these lines."""
    others = [line for line in top if line.strip() and not line.startswith("#") and not HEADER.fullmatch(line.strip())]
    if others and all(map(NUMBERED.match, others)):
        return COMMENT_AMONG_NUMBERS
    if any("\t" in line for line in top):
        return COMMENT_AMONG_TABS
    # Among spaces, a line with "#" for its word has as many fields as the others, so any other such line is a comment.
    width = len(others[-1].split()) if others else 0
    return re.compile(rf"{COMMENT_AMONG_SPACES.pattern}|#(?=\s)(?!(\s+\S+){{{max(0, width - 1)}}}\s*$)")


def _plain_lines(source: Source, lines: Lines, comment: re.Pattern[str]) -> WordLines:
    """Every word's line must have as many fields as the first."""
    first_number = width = 0
    for number, line in lines:
        if not line.strip():
            yield number, []
        elif not comment.match(line):
            gap = TABS if "\t" in line else SPACES
            fields = gap.split(line.strip("\t "))
            if not width:
                first_number = number
                width = len(fields)
            if width == 1 and source.columns.labelled:
                raise MinibertError(f"{source.at(number)}: found 1 field(s), but a word and its tag are needed")
            if len(fields) != width:
                cause = f"found {len(fields)} field(s), but line {first_number} has {width}"
                raise MinibertError(f"{source.at(number)}: {cause}")
            yield number, list(map(_unquoted, fields))


def _plain_columns(source: Source, sample: list[Fields]) -> tuple[int, int]:
    """The positions of the word and of the tag: by the flags, or else as in training.

    Otherwise the tag is the field that marks entities, or else the last.
    """
    columns = source.columns
    width = len(sample[0])
    for name in (*columns.text, *columns.label):
        if not name.isdecimal() or not 1 <= int(name) <= width:
            raise MinibertError(f"{source.name} has no column {name!r}: give its number, 1 to {width}")

    positions = list(range(width))
    needed_width = 2 if columns.labelled else 1
    is_numbered = all(fields[0].isdecimal() for fields in sample)
    if is_numbered and width > needed_width:
        positions.remove(0)

    tag_at = _known_field(columns, "label", width)
    if tag_at is None:
        marking = [at for at in positions if all(ENTITY_TAG.fullmatch(fields[at]) for fields in sample)]
        is_choice = len(marking) > 1 and columns.labelled
        tag_at = _outer_entities(source, sample, marking) if is_choice else max(marking or positions)
    word_at = _known_field(columns, "text", width)
    if word_at is None:
        word_at = min(set(positions) - {tag_at}, default=tag_at)
    return word_at, tag_at


def _outer_entities(source: Source, sample: list[Fields], marking: list[int]) -> int:
    """Of the fields that mark entities, the one within whose entities those of the others are nested."""
    tags = {at: tuple(fields[at] for fields in sample) for at in marking}
    candidates = [at for at in marking if CHUNK_TAGS.isdisjoint(tags[at])] or marking[-1:]
    marked = {at: {word for word, tag in enumerate(tags[at]) if tag != "O"} for at in candidates}
    outer = [at for at in candidates if all(marked[at] >= words for words in marked.values())]
    if len({tags[at] for at in outer}) != 1:
        fields = " and ".join(str(at + 1) for at in candidates)
        raise FlagError(f"in {source.name}, fields {fields} mark entities: give one's number with --label-column")
    return outer[-1]


def _known_field(columns: Columns, role: str, width: int) -> int | None:
    """The position that a flag gives to a role, or else the one that it had in training."""
    if given := columns.given(role):
        return int(given[-1]) - 1
    return next((at for at in range(width) if _field_name(at, width) in columns.in_training(role)), None)


def _field_name(position: int, width: int) -> str:
    """The width is part of the name, since in a file with more or fewer fields the same place means something else."""
    return f"field {position + 1} of {width}"


def _unquoted(field: str) -> str:
    quoted = QUOTED.fullmatch(field)
    return quoted[2].replace('""', '"') if quoted else field
