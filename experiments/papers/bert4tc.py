"""The tables of BERT4TC (Yu, Su and Luo, 2019) as grids, with the paper's figures."""

import math
from collections.abc import Iterable
from dataclasses import replace

from .cells import Cell, Line, Table

LENGTHS = {"rt": 76, "sst2": 64, "imdb": 512, "sst5": 61, "trec": 39, "agnews": 100, "dbpedia": 100}
SHORT_TEXTS = ("rt", "sst2", "sst5", "trec")
FORMS = {"S": "none", "AQ": "aq", "AA": "aa", "AWA": "awa"}
BATCH_SIZE = 24


def cell(dataset: str, **changes: object) -> Cell:
    """The paper's recipe for a dataset."""
    options = {"aux": "none", "pooling": "cls", "epochs": 3, "batch_size": BATCH_SIZE, "max_length": LENGTHS[dataset]}
    if dataset in SHORT_TEXTS:
        options |= {"lr": 2e-5, "long": "head"}
    else:
        options |= {"lr": 1e-5, "long": "head-tail"}
    return Cell(dataset, options | changes)


def scores(text: str) -> dict[str, float]:
    """Reads "accuracy/F1/precision", in ten-thousandths. The last may be left out, and a dash stands for none."""
    figures = [int(figure) / 10_000 for figure in text.split("/") if figure != "-"]
    return dict(zip(("accuracy", "macro_f1", "macro_precision"), figures, strict=False))


def grid(dataset: str, option: str, values: Iterable[object], paper: str, **fixed: object) -> list[Line]:
    """One line for each value of an option, with the paper's scores in that order. A dict gives the values titles."""
    by_title = values if isinstance(values, dict) else {str(value): value for value in values}
    return [
        Line(title, cell(dataset, **{option: value}, **fixed), scores(figures))
        for (title, value), figures in zip(by_title.items(), paper.split(), strict=True)
    ]


RATES = (5e-5, 4e-5, 3e-5, 2e-5, 1e-5)
# Its lengths are those of the longest text in words.
TABLE_3 = [
    *grid("rt", "lr", RATES, "8678/8674 8748/8746 8659/8658 8748/8747 8706/8705", max_length=61),
    *grid("sst2", "lr", RATES, "9325/9324 9379/9379 9357/9357 9385/9385 9286/9286", max_length=56),
    *grid("sst5", "lr", RATES, "5394/5288 - 5267/5192 5425/5343 5376/5242", max_length=55),  # one is misprinted
    *grid("trec", "lr", RATES, "9640/9470 9660/9621 9740/9697 9740/9698 9700/9554", max_length=37),
]
TABLE_4 = [
    *grid("rt", "max_length", (41, 61, 76), "8669/8668 8748/8747 8795/8795"),
    *grid("sst2", "max_length", (37, 56, 64), "9319/9319 9385/9385 9385/9385"),
    *grid("sst5", "max_length", (37, 55, 61), "5231/5151 5425/5343 5443/5379"),
    *grid("trec", "max_length", (26, 37, 39), "9660/9401 9700/9581 9760/9793"),
]
TABLE_5 = [
    *grid("imdb", "lr", RATES, "9379/9379 9398/9398 9449/9448 9456/9456 9458/9458"),
    *grid("agnews", "lr", RATES, "9404/9404 9431/9421 9459/9459 9471/9471 9475/9475", max_length=512),
    *grid("dbpedia", "lr", RATES, "9903/9903 9918/9918 9926/9926 9926/9926 9932/9932", max_length=512),
]
TABLE_6 = [
    *grid("agnews", "max_length", (52, 70, 100, 512), "8158/8158 9231/9231 9475/9475 9475/9475"),
    *grid("dbpedia", "max_length", (59, 70, 100, 512), "9928/9928 9928/9928 9932/9932 9932/9932"),
]
# Its column "Percent": the training texts that fit. It repeats the figure for 100 at 512.
TABLE_6 = [
    replace(line, paper=line.paper | {"within_length": percent / 100})
    for line, percent in zip(TABLE_6, (57.6, 91.1, 98, 98, 50.3, 61.9, 94.1, 94.1), strict=True)
]
POOLINGS = ("cls", "sep", "mean", "max")
TABLE_7 = [
    *grid("rt", "pooling", POOLINGS, "8795/8795 8725/8725 8776/8776 8753/8753"),
    *grid("sst2", "pooling", POOLINGS, "9385/9385 9379/9379 9374/9374 -"),
    *grid("imdb", "pooling", POOLINGS, "9364/9364 9340/9340 9308/9308 9319/9311"),
    *grid("sst5", "pooling", POOLINGS, "5443/5379 5285/5228 5348/5291 5389/5291"),
    *grid("trec", "pooling", POOLINGS, "9760/9793 9700/9659 9740/9690 9700/9592"),
    *grid("agnews", "pooling", POOLINGS, "9475/9475 9468/9468 9467/9467 9471/9471"),
    *grid("dbpedia", "pooling", POOLINGS, "9932/9932 9918/9918 9929/9929 9926/9926"),
]
TABLE_8 = [
    *grid("rt", "aux", FORMS, "8795/8795/8797 8701/8701/8701 8683/8683/8683 8654/8654/8654"),
    *grid("sst2", "aux", FORMS, "9385/9385/9397 9352/9351/9368 9357/9357/9357 9344/9344/9344"),
    *grid("imdb", "aux", FORMS, "9364/9364/9364 9301/9301/9301 9285/9285/9284 9276/9276/9276"),
    *grid("sst5", "aux", FORMS, "5443/5379/5395 5430/5349/5423 8294/7274/7395 8256/7257/7331"),
    *grid("trec", "aux", FORMS, "9760/9793/9819 9740/9685/9800 9910/9838/9834 9900/9820/9813"),
    *grid("agnews", "aux", FORMS, "9475/9475/9475 9405/9405/9403 9612/9612/9610 9607/9607/9607"),
    *grid("dbpedia", "aux", FORMS, "9932/9932/9932 9901/9901/9901 9987/9987/9987 9981/9981/9981"),
]
# Table 9 repeats Table 8's accuracies, but for plain IMDB.
TABLE_9 = [
    replace(line, paper={"accuracy": 0.9458 if line.cell == cell("imdb") else line.paper["accuracy"]})
    for line in TABLE_8
    if line.title != "AQ"
]
OTHER_MODELS = [
    ["Quoted, not run", *LENGTHS],
    ["Virtual Adversarial", "80.9", "", "94.09", "", "", "", "99.24"],
    ["DPCNN", "", "", "", "", "", "93.13", "99.12"],
    ["ELMo", "", "", "", "54.7", "", "", ""],
    ["GPT", "", "91.3", "", "", "", "", ""],
    ["ULMFiT", "", "", "95.4", "", "96.4", "94.99", "99.2"],
    ["BERT-base", "", "93.5", "94.6", "", "97.2", "94.75", "99.29"],
]


def corpus(dataset: str, objective: str, *exclude: str) -> Cell:
    """Post-training on a dataset's texts."""
    options = {"objective": objective, "epochs": 3, "batch_size": BATCH_SIZE, "lr": 5e-5, "max_length": 128}
    return Cell(dataset, options, exclude=exclude)


# Each corpus leaves out the test texts of all the datasets that Table 11 uses it for.
TABLE_10 = [
    Line("rt", corpus("rt", "mlm", "sst2", "imdb"), {"examples": 10_662}),
    Line("sst2", corpus("sst2", "mlm", "rt", "imdb"), {"examples": 70_042}),
    Line("imdb", corpus("imdb", "mlm", "rt"), {"examples": 50_000}),
    Line("sst5", corpus("sst5", "mlm", "sst2"), {"examples": 10_742}),
    Line("scaledata", corpus("scaledata", "mlm-nsp", "rt", "sst2", "imdb"), {"examples": 301_358}),
    Line("scaledata_mlm", corpus("scaledata", "mlm", "rt", "sst2", "imdb"), {"examples": 1_087_540}),
]
CORPORA = {line.title: line.cell for line in TABLE_10}


def after(dataset: str, corpus_name: str | None, paper: str) -> list[Line]:
    """The forms S and AA, after post-training on one of Table 10's corpora, or on none."""
    lines = grid(dataset, "aux", {"S": "none", "AA": "aa"}, paper)
    if corpus_name is None:
        return lines
    return [
        Line(f"{line.title} after {corpus_name}", replace(line.cell, corpus=CORPORA[corpus_name]), line.paper)
        for line in lines
    ]


def on_part(line: Line, reviews: int) -> Line:
    """A line of Table 11, after only so many of scaledata's 5,006 reviews. The paper's figures are for them all."""
    part = replace(CORPORA["scaledata_mlm"], part=reviews)
    return Line(f"{line.title} ({reviews} reviews)", replace(line.cell, corpus=part), line.paper)


RT_PLAIN = after("rt", None, "8795/8795/8749 8683/8683/8683")
RT_AFTER_MLM = after("rt", "scaledata_mlm", "8847/8847/8848 8708/8708/8708")
TABLE_11 = [
    *RT_PLAIN,
    *after("rt", "sst2", "8678/8678/8678 8626/8626/8626"),
    *after("rt", "imdb", "8801/8807/8801 8705/8705/8705"),
    *after("rt", "scaledata", "8823/8820/8830 8712/8712/8713"),
    *RT_AFTER_MLM,
    *after("sst2", None, "9385/9385/9397 9357/9357/9357"),
    *after("sst2", "rt", "9396/9396/9396 9360/9360/9360"),
    *after("sst2", "sst5", "9407/9407/9418 9336/9336/9336"),
    *after("sst2", "scaledata", "9412/9412/9414 9349/9349/9349"),
    *after("sst2", "scaledata_mlm", "9395/9395/9395 9327/9327/9327"),
    *after("imdb", None, "9364/9364/9364 9285/9285/9285"),
    *after("imdb", "rt", "9296/9296/9297 9281/9281/9280"),
    *after("imdb", "sst2", "9213/9213/9213 9210/9210/9210"),
    *after("imdb", "scaledata", "9316/9316/9316 9315/9315/9315"),
    *after("imdb", "scaledata_mlm", "9351/9351/9351 9348/9348/9348"),
]
# A row of Table 11 that a CPU can run.
TABLE_11_PART = RT_PLAIN + [on_part(line, reviews) for reviews in (250, 500) for line in RT_AFTER_MLM]

TABLES = {
    "table3": Table("BERT4TC Table 3: learning rates, short texts", TABLE_3),
    "table4": Table("BERT4TC Table 4: lengths, short texts", TABLE_4),
    "table5": Table("BERT4TC Table 5: learning rates, long texts", TABLE_5),
    "table6": Table("BERT4TC Table 6: lengths, long texts", TABLE_6),
    "table7": Table("BERT4TC Table 7: poolings", TABLE_7),
    "table8": Table("BERT4TC Table 8: auxiliary sentences", TABLE_8),
    "table9": Table("BERT4TC Table 9: beside earlier models", TABLE_9, OTHER_MODELS),
    "table10": Table("BERT4TC Table 10: post-training corpora", TABLE_10),
    "table11": Table("BERT4TC Table 11: after post-training", TABLE_11),
    "table11-part": Table("BERT4TC Table 11: rt, after a part of the paper's corpus", TABLE_11_PART),
}


def forms_table(dataset: str, train_rows: int, multi_label: bool, digest: str) -> Table:
    """Table 8's four forms, for a dataset that the paper does not have.

    With the paper's three epochs and slow head, a small file would stay at chance. So the head has a higher rate, and
    there are enough epochs for 200 updates, but from 3 to 20.
    """
    epochs = min(max(math.ceil(200 * BATCH_SIZE / train_rows), 3), 20)
    options = {"epochs": epochs, "batch_size": BATCH_SIZE, "lr": 2e-5, "head_lr": 1e-3}
    reading = {"max_length": 512, "long": "head-tail"}
    if multi_label:
        reading["multi_label"] = True
    lines = [
        Line(title, Cell(dataset, {"aux": aux, **options, **reading}, digest=digest)) for title, aux in FORMS.items()
    ]
    return Table(f"BERT4TC's four forms on {dataset}", lines)
