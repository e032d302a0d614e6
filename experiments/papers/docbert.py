"""The table and figure of DocBERT (Adhikari, Ram, Tang and Lin, 2019) as grids, with the paper's figures."""

from .cells import LINEAR, NEURAL, Cell, Line, Table
from .scales import Options

EPOCHS = {"reuters": 30, "aapd": 20, "imdb10": 4, "yelp2014": 1}
MULTI_LABEL = ("reuters", "aapd")
BERTS = {"BERT-base": "bert-base-uncased", "BERT-large": "bert-large-uncased"}
OWN_SETTINGS: dict[str, Options] = {
    "SGM": {"epochs": 10, "lr": 0.001, "clip": 10},  # its authors', whose code the paper ran
    # Chosen on Reuters' dev split: with the paper's settings the first two learn little, or slowly.
    "XML-CNN": {"lr": 0.001, "prior_bias": True},
    "HAN": {"prior_bias": True},
    "LSTM-base": {"prior_bias": True},
    "LSTM-reg": {"prior_bias": True},
}
# Dev/test for each dataset, in the order of `EPOCHS`.
PAPER = {
    "LR": "77.0/74.8 67.1/64.9 43.1/43.4 61.1/60.9",
    "SVM": "89.1/86.1 71.1/69.1 42.5/42.4 59.7/59.6",
    "KimCNN": "83.5/80.8 54.5/51.4 42.9/42.7 66.5/66.1",
    "XML-CNN": "88.8/86.2 70.2/68.7 / /",
    "HAN": "87.6/85.2 70.2/68.0 51.8/51.2 68.2/67.9",
    "SGM": "82.5/78.8 /71.0 / /",
    "LSTM-base": "87.6/84.9 72.1/69.6 52.5/52.1 68.6/68.4",
    "LSTM-reg": "89.1/87.0 73.1/70.5 53.4/52.8 69.0/68.7",
    "BERT-base": "90.5/89.0 75.3/73.4 54.4/54.2 72.1/72.0",
    "BERT-large": "92.3/90.7 76.6/75.2 56.0/55.6 72.6/72.5",
}


def cell(dataset: str, model: str = "bert-base-uncased", **changes: object) -> Cell:
    """The paper's recipe, which has neither of minibert's changes to a multi-label head."""
    options: Options = {"multi_label": dataset in MULTI_LABEL}
    if model in LINEAR:
        return Cell(dataset, options | changes, model)
    if model in NEURAL:
        max_words = 256 if dataset == "reuters" else 512
        recipe = {"epochs": 30, "batch_size": 32, "lr": 0.01, "max_words": max_words, "patience": 5}
        return Cell(dataset, options | recipe | OWN_SETTINGS.get(model, {}), model, vectors="bert-base-uncased")
    recipe = {"epochs": EPOCHS[dataset], "batch_size": 16, "lr": 2e-5, "max_length": 512, "patience": 5}
    return Cell(dataset, options | recipe | {"head_lr": 2e-5, "prior_bias": False} | changes, model)


def paper(dataset: str, title: str) -> dict[str, float]:
    """The paper's scores of a model, on dev and on test, where it gives them."""
    metric = "micro_f1" if dataset in MULTI_LABEL else "accuracy"
    by_dataset = dict(zip(EPOCHS, PAPER[title].split(), strict=True))
    dev, test = by_dataset[dataset].split("/")
    figures = {f"dev_{metric}": dev, metric: test}
    return {name: float(figure) / 100 for name, figure in figures.items() if figure}


TABLE_2 = [
    Line(title, cell(dataset, BERTS.get(title, title)), paper(dataset, title)) for dataset in EPOCHS for title in PAPER
]
ORIGINALS = [
    ["Quoted, not run: the test scores in the models' own papers", "imdb10", "yelp2014"],
    ["KimCNN", "37.6", "61.0"],
    ["HAN", "49.4", "70.5"],
]
# The epoch curves are the dev scores along the runs at length 512.
FIGURE_2 = [
    *(Line(str(n), cell(dataset, max_length=n)) for dataset in ("reuters", "imdb10") for n in (64, 128, 256, 512)),
    Line("512", cell("aapd")),
]


def head_line(head_lr: float, prior_bias: bool) -> Line:
    title = f"head lr {head_lr:g}, bias at {'log-odds' if prior_bias else 'zero'}"
    return Line(title, cell("reuters", "bert-tiny", epochs=3, max_length=128, head_lr=head_lr, prior_bias=prior_bias))


# This is not in the paper: how minibert's multi-label defaults were chosen.
HEADS = [
    *(head_line(rate, prior_bias=False) for rate in (2e-5, 1e-2)),
    *(head_line(rate, prior_bias=True) for rate in (2e-5, 1e-3, 1e-2, 5e-2, 0.2)),
]
# Nor is this: where the paper's logistic regression gets the two points that scikit-learn's defaults lack.
OLD_SOLVER = {"solver": "liblinear"}
STOP_WORDS = {"stop_words": "english"}
LR_VARIANTS: dict[str, Options] = {
    "scikit-learn's defaults": {},
    "with its solver of 2019": {"linear": OLD_SOLVER},
    "and without stop words": {"linear": OLD_SOLVER, "tfidf": STOP_WORDS},
    "and without numbers": {"linear": OLD_SOLVER, "tfidf": STOP_WORDS | {"token_pattern": "[a-z]{2,}"}},
    "the defaults, with C = 1.25": {"linear": {"C": 1.25}},
    "the defaults, with C = 100": {"linear": {"C": 100, "max_iter": 1000}},
}
# BERT-base with the best of those heads, which is minibert's default.
DEFAULTS = Cell("reuters", {"multi_label": True, "epochs": 5, "lr": 2e-5, "max_length": 256})

TABLES = {
    "docbert-table2": Table("DocBERT Table 2: micro F1 if multi-label, else accuracy", TABLE_2, ORIGINALS),
    "docbert-figure2": Table("DocBERT Figure 2: lengths and epochs", FIGURE_2),
    "docbert-lr": Table(
        "What moves logistic regression on Reuters",
        [Line(title, cell("reuters", "LR", **more), paper("reuters", "LR")) for title, more in LR_VARIANTS.items()],
    ),
    "docbert-heads": Table("The multi-label head's start and learning rate", HEADS),
    "docbert-defaults": Table(
        "Reuters with minibert's multi-label head, beside the paper's 30 epochs",
        [Line("length 256", DEFAULTS, paper("reuters", "BERT-base"))],
    ),
}
