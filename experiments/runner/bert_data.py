"""GLUE's and WNUT-17's files, under the names and in the layouts that their makers gave them."""

from operator import itemgetter

from .samples import Split, conll_sentences, read_text

GLUE_SOURCE = "https://gluebenchmark.com/tasks"
WNUT_SOURCE = "https://github.com/leondz/emerging_entities_17"
# The columns of the text or the pair of texts, and the column of the label.
GLUE_COLUMNS = {"cola": ((3,), 1), "mrpc": ((3, 4), 0), "rte": ((1, 2), 3), "stsb": ((7, 8), 9)}
WNUT_FILES = {"train": "wnut17train.conll", "dev": "emerging.dev.conll", "test": "emerging.test.annotated"}


def splits(task: str) -> dict[str, Split]:
    """GLUE's test labels are not public, so its tasks have train and dev only."""
    if task in GLUE_COLUMNS:
        return {split: _glue(task, split) for split in ("train", "dev")}
    return {split: _wnut(file) for split, file in WNUT_FILES.items()}


def _glue(task: str, split: str) -> Split:
    lines = read_text(task, f"{split}.tsv", GLUE_SOURCE).split("\n")
    if task != "cola":  # CoLA alone has no header.
        lines = lines[1:]
    rows = [line.split("\t") for line in lines if line]  # Quotes are part of the text, so this is no CSV.
    text_columns, label_column = GLUE_COLUMNS[task]
    label_type = float if task == "stsb" else str
    texts = list(map(itemgetter(*text_columns), rows))
    return Split(texts, [label_type(row[label_column]) for row in rows])


def _wnut(file: str) -> Split:
    sentences = list(conll_sentences(read_text("wnut17", file, WNUT_SOURCE)))
    words = [[word for word, _ in sentence] for sentence in sentences]
    tags = [[tag for _, tag in sentence] for sentence in sentences]
    return Split(words, tags)
