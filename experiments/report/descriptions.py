"""The two tables that describe datasets, and train nothing."""

from typing import Any

import numpy as np

from minibert import Bert, MinibertError

from ..papers.scales import TINY
from ..runner.samples import dataset

QUICK_SAMPLE = 500  # texts whose lengths are measured
BERT4TC_COLUMNS = ["Labels", "Mean words", "Most words", "Mean tokens", "Most tokens", "Train", "Dev", "Test"]
BERT4TC = {
    "rt": (2, 22, 61, 25, 76, 7676, 853, 2133),
    "sst2": (2, 10, 56, 12, 64, 67_349, 872, 1821),
    "imdb": (2, 234, 2494, 250, 2732, 22_500, 2500, 25_000),
    "sst5": (5, 20, 55, 22, 61, 7680, 854, 2210),
    "trec": (6, 10, 37, 11, 39, 4906, 546, 500),
    "agnews": (4, 38, 172, 52, 1014, 110_000, 10_000, 7600),
    "dbpedia": (14, 52, 1588, 59, 3827, 550_000, 10_000, 70_000),
}
DOCBERT_COLUMNS = ["Classes", "Documents", "Mean words", "Mean sentences"]
DOCBERT = {
    "reuters": (90, 10_789, 144.3, 6.6),
    "aapd": (54, 55_840, 167.3, 1.0),
    "imdb10": (10, 135_669, 393.8, 14.4),
    "yelp2014": (5, 1_125_386, 148.8, 9.1),
}
TITLES = {
    "table2": "BERT4TC Table 2: the datasets, ours (the paper's)",
    "docbert-table1": "DocBERT Table 1: the datasets, ours (the paper's)",
}


def describe(name: str, wanted: list[str] | None, scale: str) -> list[list[str]]:
    columns, paper = (BERT4TC_COLUMNS, BERT4TC) if name == "table2" else (DOCBERT_COLUMNS, DOCBERT)
    rows = [["Dataset", *columns, "Note"]]
    for key in (key for key in paper if not wanted or key in wanted):
        try:
            data = dataset(key)
        except MinibertError as error:
            rows.append([key, *(f"– ({figure:,})" for figure in paper[key]), f"not run: {error}"])
            continue
        splits = (data.train, data.dev, data.test)
        classes = len(
            {label for split in splits for row in split.labels for label in (row if data.multi_label else [row])}
        )
        sizes = [len(split.texts) for split in splits]
        texts = data.train.texts[:: 1 + sizes[0] // QUICK_SAMPLE if scale != "paper" else 1]
        words = [len(text.split()) for text in texts]
        ours: list[Any]
        if name == "table2":
            pieces = list(map(len, map(Bert.load(TINY).tokenize, texts)))  # BERT-base has the same vocabulary
            ours = [classes, np.mean(words), max(words), np.mean(pieces), max(pieces), *sizes]
        else:
            ours = [classes, sum(sizes), np.mean(words), _mean_sentences(texts)]
        notes = ["subset"] * data.is_subset + [f"lengths of {len(texts):,} training texts"]
        cells = [f"{round(figure, 1):,} ({theirs:,})" for figure, theirs in zip(ours, paper[key], strict=True)]
        rows.append([key, *cells, "; ".join(notes)])
    return rows


def _mean_sentences(texts: list[str]) -> float:
    import pysbd

    return float(np.mean([len(sentences) for sentences in map(pysbd.Segmenter().segment, texts)]))
