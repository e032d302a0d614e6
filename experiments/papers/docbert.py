"""The table and figure of DocBERT (Adhikari, Ram, Tang and Lin, 2019) as grids, with the paper's figures."""

from typing import Any

from .cells import BASELINES, Cell, Line, Table

EPOCHS = {"reuters": 30, "aapd": 20, "imdb10": 4, "yelp2014": 1}
MULTI_LABEL = ("reuters", "aapd")
MODELS = {"LR": "LR", "SVM": "SVM", "BERT-base": "bert-base-uncased", "BERT-large": "bert-large-uncased"}


def cell(dataset: str, model: str = "bert-base-uncased", **changes: Any) -> Cell:
    """The paper's recipe, which has neither of minibert's changes to a multi-label head."""
    options = {"multi_label": dataset in MULTI_LABEL}
    if model in BASELINES:
        return Cell(dataset, options, model)
    recipe = {"epochs": EPOCHS[dataset], "batch_size": 16, "lr": 2e-5, "max_length": 512, "patience": 5}
    return Cell(dataset, options | recipe | {"head_lr": 2e-5, "prior_bias": False} | changes, model)


def grid(dataset: str, paper: str) -> list[Line]:
    """`paper` has dev/test for each of the four models."""
    metric = "micro_f1" if dataset in MULTI_LABEL else "accuracy"
    figures = [[float(figure) / 100 for figure in pair.split("/")] for pair in paper.split()]
    return [
        Line(title, cell(dataset, model), {f"dev_{metric}": dev, metric: test})
        for (title, model), (dev, test) in zip(MODELS.items(), figures, strict=True)
    ]


TABLE_2 = [
    *grid("reuters", "77.0/74.8 89.1/86.1 90.5/89.0 92.3/90.7"),
    *grid("aapd", "67.1/64.9 71.1/69.1 75.3/73.4 76.6/75.2"),
    *grid("imdb10", "43.1/43.4 42.5/42.4 54.4/54.2 56.0/55.6"),
    *grid("yelp2014", "61.1/60.9 59.7/59.6 72.1/72.0 72.6/72.5"),
]
OTHER_MODELS = [
    ["Quoted, not run (dev / test)", *EPOCHS],
    ["KimCNN, replicated", "83.5 / 80.8", "54.5 / 51.4", "42.9 / 42.7", "66.5 / 66.1"],
    ["KimCNN, original", "", "", "– / 37.6", "– / 61.0"],
    ["XML-CNN, replicated", "88.8 / 86.2", "70.2 / 68.7", "", ""],
    ["HAN, replicated", "87.6 / 85.2", "70.2 / 68.0", "51.8 / 51.2", "68.2 / 67.9"],
    ["HAN, original", "", "", "– / 49.4", "– / 70.5"],
    ["SGM, original", "82.5 / 78.8", "– / 71.0", "", ""],
    ["LSTM, base", "87.6 / 84.9", "72.1 / 69.6", "52.5 / 52.1", "68.6 / 68.4"],
    ["LSTM, regularised", "89.1 / 87.0", "73.1 / 70.5", "53.4 / 52.8", "69.0 / 68.7"],
]
# The epoch curves are the dev scores along the runs at length 512.
FIGURE_2 = [
    *(Line(str(n), cell(dataset, max_length=n)) for dataset in ("reuters", "imdb10") for n in (64, 128, 256, 512)),
    Line("512", cell("aapd")),
]

# Not in the paper: how minibert's multi-label defaults were chosen, and what they reach.
HEADS = [
    Line(
        f"head lr {head_lr:g}, bias at {'log-odds' if prior_bias else 'zero'}",
        cell("reuters", "bert-tiny", epochs=3, max_length=128, head_lr=head_lr, prior_bias=prior_bias),
    )
    for prior_bias, rates in ((False, (2e-5, 1e-2)), (True, (2e-5, 1e-3, 1e-2, 5e-2, 0.2)))
    for head_lr in rates
]
DEFAULTS = Cell("reuters", {"multi_label": True, "epochs": 5, "lr": 2e-5, "max_length": 256})

TABLES = {
    "docbert-table2": Table("DocBERT Table 2: micro F1 if multi-label, else accuracy", TABLE_2, OTHER_MODELS),
    "docbert-figure2": Table("DocBERT Figure 2: lengths and epochs", FIGURE_2),
    "docbert-heads": Table("The multi-label head's start and learning rate", HEADS),
    "docbert-defaults": Table(
        "Reuters with minibert's defaults, beside the paper's 30 epochs",
        [Line("length 256", DEFAULTS, TABLE_2[2].paper)],
    ),
}
