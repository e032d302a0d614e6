"""The two tables that describe datasets, and train nothing."""

from statistics import fmean

from minibert import Bert, MinibertError

from ..papers.scales import TINY
from ..runner.samples import SPLITS, dataset, thinned, whole_split
from .markdown import Rows

QUICK_SAMPLE = 500  # texts whose lengths are measured
BERT4TC_COLUMNS = ["Labels", "Mean words", "Most words", "Mean tokens", "Most tokens", "Train", "Dev", "Test"]
BERT4TC: dict[str, tuple[float, ...]] = {
    "rt": (2, 22, 61, 25, 76, 7676, 853, 2133),
    "sst2": (2, 10, 56, 12, 64, 67_349, 872, 1821),
    "imdb": (2, 234, 2494, 250, 2732, 22_500, 2500, 25_000),
    "sst5": (5, 20, 55, 22, 61, 7680, 854, 2210),
    "trec": (6, 10, 37, 11, 39, 4906, 546, 500),
    "agnews": (4, 38, 172, 52, 1014, 110_000, 10_000, 7600),
    "dbpedia": (14, 52, 1588, 59, 3827, 550_000, 10_000, 70_000),
}
DOCBERT_COLUMNS = ["Classes", "Documents", "Mean words", "Mean sentences"]
DOCBERT: dict[str, tuple[float, ...]] = {
    "reuters": (90, 10_789, 144.3, 6.6),
    "aapd": (54, 55_840, 167.3, 1.0),
    "imdb10": (10, 135_669, 393.8, 14.4),
    "yelp2014": (5, 1_125_386, 148.8, 9.1),
}
TITLES = {
    "table2": "BERT4TC Table 2: the datasets, ours (the paper's)",
    "docbert-table1": "DocBERT Table 1: the datasets, ours (the paper's)",
}


def describe(table: str, wanted: list[str], scale: str) -> Rows:
    """A row for each wanted dataset, or for all if none is named."""
    if table == "table2":
        columns, paper, measure = BERT4TC_COLUMNS, BERT4TC, _bert4tc_figures
    else:
        columns, paper, measure = DOCBERT_COLUMNS, DOCBERT, _docbert_figures
    rows = [["Dataset", *columns, "Note"]]
    for name, their_figures in paper.items():
        if wanted and name not in wanted:
            continue
        try:
            data = dataset(name)
        except MinibertError as error:
            rows.append([name, *(f"– ({theirs:,})" for theirs in their_figures), f"not run: {error}"])
            continue
        texts = data.train.texts if scale == "paper" else thinned(data.train.texts, QUICK_SAMPLE)
        figures = zip(measure(name, texts), their_figures, strict=True)
        note = f"lengths of {len(texts):,} training texts"
        if data.is_subset:
            note = f"subset; {note}"
        rows.append([name, *(f"{round(ours, 1):,} ({theirs:,})" for ours, theirs in figures), note])
    return rows


def _bert4tc_figures(name: str, texts: list[str]) -> list[float]:
    bert = Bert.load(TINY)  # BERT-base has the same vocabulary.
    words = [len(text.split()) for text in texts]
    tokens = [len(bert.tokenize(text)) for text in texts]
    return [_classes(name), fmean(words), max(words), fmean(tokens), max(tokens), *_sizes(name)]


def _docbert_figures(name: str, texts: list[str]) -> list[float]:
    import pysbd

    segmenter = pysbd.Segmenter()
    words = [len(text.split()) for text in texts]
    sentences = [len(segmenter.segment(text)) for text in texts]
    return [_classes(name), sum(_sizes(name)), fmean(words), fmean(sentences)]


def _classes(name: str) -> int:
    return len({label for split in SPLITS for label in whole_split(name, split).label_set()})


def _sizes(name: str) -> list[int]:
    return [len(whole_split(name, split).texts) for split in SPLITS]
