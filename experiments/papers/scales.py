"""The sizes at which a table can be run. The papers' own is for a GPU, or for months on a CPU."""

from dataclasses import dataclass, field
from typing import Any

TINY, MINI_LM = "bert-tiny", "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Scale:
    model: str
    about: str  # what every table says of it
    lr_factor: float  # a narrower model hardly moves at BERT-base's rates
    train_rows: int
    own_rows: dict[str, int] = field(default_factory=dict)  # of the datasets that get another number


# Quick shows that every cell works. Its scores say nothing about the papers.
QUICK = Scale(TINY, "BERT tiny", 15, 600, {"imdb": 200, "imdb10": 200, "scaledata": 60, "reuters": 1000, "aapd": 1000})
# Small compares the lines of a table. Longer texts get fewer rows, and so twice the rate again.
# IMDB needs more than the others: AA's loss takes about 100 updates to start falling there.
SMALL_LONG_ROWS = {"imdb": 1000, "agnews": 600, "dbpedia": 840}
SMALL = Scale(MINI_LM, "MiniLM-L6", 5, 1500, {"sst2": 2400, "sst5": 3600, "scaledata": 300, **SMALL_LONG_ROWS})
# With all its wrong labels to a text, a short run of AA on these learns little but to say no.
SMALL_NEGATIVES = {"dbpedia": 3, "sst5": 1}
SMALL_LENGTH, SMALL_DEV_ROWS, SMALL_TEST_ROWS = 128, 200, 1000
SMALL_HEAD_FACTOR = 20  # over the encoder's rate: a sample has too few updates for the papers' slow head
SCALES = {"small": SMALL, "quick": QUICK}


def small_options(dataset: str, options: dict[str, Any]) -> dict[str, Any]:
    """What the small scale changes in a recipe, once its rate is scaled."""
    changed = {}
    if dataset == "imdb":
        changed["max_length"] = min(options["max_length"], SMALL_LENGTH)
    if "objective" in options or options.get("multi_label"):
        return changed
    changed["lr"] = options["lr"] * (2 if dataset in SMALL_LONG_ROWS else 1)
    changed["head_lr"] = round(changed["lr"] * SMALL_HEAD_FACTOR, 10)
    if dataset in SMALL_NEGATIVES and options.get("aux") in ("aa", "awa"):
        changed["negatives"] = SMALL_NEGATIVES[dataset]
    return changed
