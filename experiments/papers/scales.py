"""The sizes at which a table can be run. The papers' own size needs a GPU, or months on a CPU."""

from dataclasses import dataclass
from typing import Any

TINY = "bert-tiny"
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
Options = dict[str, Any]  # keyword arguments, as a user gives them to an estimator


@dataclass(frozen=True)
class Scale:
    model: str
    model_title: str
    purpose: str
    lr_factor: float  # A narrower model hardly moves at BERT-base's rates.
    train_rows: int
    train_rows_by_dataset: dict[str, int]  # where they differ from `train_rows`


# Longer texts get fewer rows. IMDB needs more than the others: AA's loss takes about 100 updates to start falling.
SMALL_LONG_ROWS = {"imdb": 1000, "agnews": 600, "dbpedia": 840}
# With all the wrong labels for each text, a short run of AA on these learns little but to say no.
SMALL_NEGATIVES = {"dbpedia": 3, "sst5": 1}
SMALL_LENGTH = 128
SMALL_HELD_OUT_ROWS = {"dev": 200, "test": 1000}
SMALL_HEAD_FACTOR = 20  # times the encoder's rate, since a sample has too few updates for the papers' slow head

SCALES = {
    "small": Scale(
        model=MINI_LM,
        model_title="MiniLM-L6",
        purpose="enough to compare the lines",
        lr_factor=5,
        train_rows=1500,
        train_rows_by_dataset={"sst2": 2400, "sst5": 3600, "scaledata": 300, **SMALL_LONG_ROWS},
    ),
    "quick": Scale(
        model=TINY,
        model_title="BERT tiny",
        purpose="only shows that each cell works",
        lr_factor=15,
        train_rows=600,
        train_rows_by_dataset={"imdb": 200, "imdb10": 200, "scaledata": 60, "reuters": 1000, "aapd": 1000},
    ),
}
LARGEST_FIRST = ("paper", *SCALES)


def described(scale: str, model: str | None) -> str:
    """What runs at a scale. `model` is a user's, in place of the scale's own."""
    if scale == "paper":
        return f"SCALE=paper: the paper's recipe for {model}" if model else "SCALE=paper: the paper's model and recipe"
    if model:
        return f"SCALE={scale}: {model} on samples, at the learning rates of {SCALES[scale].model_title}"
    return f"SCALE={scale}: {SCALES[scale].model_title} on samples; {SCALES[scale].purpose}"


def scaled_options(options: Options, dataset: str, scale: str) -> Options:
    """A recipe for BERT-base, changed to suit the scale's smaller model and fewer rows."""
    # In three epochs the paper's multi-label head learns only to say no, so its settings are left out.
    scaled = {name: value for name, value in options.items() if name not in ("head_lr", "prior_bias")}
    scaled["lr"] = round(options["lr"] * SCALES[scale].lr_factor, 10)
    if scale == "quick":
        return scaled
    if dataset == "imdb":
        scaled["max_length"] = min(options["max_length"], SMALL_LENGTH)
    if "objective" in options or options.get("multi_label"):
        return scaled
    if dataset in SMALL_LONG_ROWS:  # These have fewer rows, and so fewer updates.
        scaled["lr"] *= 2
    scaled["head_lr"] = round(scaled["lr"] * SMALL_HEAD_FACTOR, 10)
    if dataset in SMALL_NEGATIVES and options.get("aux") in ("aa", "awa"):
        scaled["negatives"] = SMALL_NEGATIVES[dataset]
    return scaled


def most_rows(dataset: str, split: str, scale: str) -> int:
    train_rows = SCALES[scale].train_rows_by_dataset.get(dataset, SCALES[scale].train_rows)
    if split == "train":
        return train_rows
    if scale == "small":
        return SMALL_HELD_OUT_ROWS[split]
    return train_rows // 6 if split == "dev" else train_rows // 2
