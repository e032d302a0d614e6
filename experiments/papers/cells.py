"""A cell is one run that a table asks for. Tables that ask for the same run share it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .scales import MINI_LM, SCALES, SMALL_DEV_ROWS, SMALL_TEST_ROWS, TINY, small_options

LINEAR = ("LR", "SVM")
NEURAL = ("KimCNN", "XML-CNN", "HAN", "SGM", "LSTM-base", "LSTM-reg")
WIDTHS = {TINY: 128, MINI_LM: 384, "bert-base-uncased": 768, "bert-base-cased": 768, "bert-large-uncased": 1024}


def in_full(options: dict[str, Any], model: str) -> dict[str, Any]:
    """A recipe with all that it takes for granted, so that no default of minibert's has a say in it."""
    if model in LINEAR + NEURAL or "objective" in options:
        return options
    usual = {"aux": "none", "pooling": "cls", "long": "head", "batch_size": 24, "multi_label": False}
    head = {"head_lr": options["lr"], "prior_bias": False}
    if options.get("multi_label"):  # unless it states the paper's head, it has the best of `docbert.HEADS`
        head = {"head_lr": 6.4 / WIDTHS.get(model, 768), "prior_bias": True}
    return usual | head | options


@dataclass(frozen=True)
class Cell:
    dataset: str
    options: dict[str, Any] = field(default_factory=dict)  # for `Classifier`, or for `post_train`
    model: str = "bert-base-uncased"
    corpus: "Cell | None" = None  # the post-training that comes first
    exclude: tuple[str, ...] = ()  # for post-training: the datasets whose test texts, and their parts, are left out
    seed: int = 0
    scale: str = "paper"
    part: int | None = None  # for post-training: only this many texts, drawn from the training split
    vectors: str = ""  # for a neural baseline: a BERT, or a file of word vectors
    digest: str = ""  # of a user's own rows, so that an edited file is run again

    @property
    def is_post_training(self) -> bool:
        return "objective" in self.options

    @property
    def recipe(self) -> dict[str, Any]:
        return in_full(self.options, self.model)

    @property
    def settings(self) -> dict[str, Any]:
        """What a record must have, to be this cell's."""
        return self.recipe | self.stated

    @property
    def stated(self) -> dict[str, Any]:
        corpus = self.corpus and {"dataset": self.corpus.dataset, **self.corpus.settings}
        more: dict[str, Any]
        more = {"corpus": corpus, "exclude": list(self.exclude), "part": self.part, "vectors": Path(self.vectors).name}
        # Runs without `exclude_parts` left out whole test texts only, and do not count.
        more |= {"exclude_parts": bool(self.exclude), "digest": self.digest}
        return self.options | {name: value for name, value in more.items() if value}

    def at(
        self, scale: str, seed: int, model: str | None = None, epochs: int | None = None, vectors: str | None = None
    ) -> "Cell":
        """The cell as it is really run."""
        if self.model in LINEAR:
            return replace(self, scale=scale, seed=seed)
        options = dict(self.options)
        if scale == "quick":
            options["epochs"] = min(options["epochs"], 3 if options.get("multi_label") else 2)
        options["epochs"] = epochs or options["epochs"]
        if self.model in NEURAL:
            vectors = vectors or (TINY if scale == "quick" else self.vectors)
            return replace(self, options=options, vectors=vectors, seed=seed, scale=scale)
        if scale != "paper" and self.model != TINY:  # a recipe made for BERT tiny stays as it is
            options["lr"] = round(options["lr"] * SCALES[scale].lr_factor, 10)
            # In three epochs the paper's multi-label head learns only to say no.
            options = {name: value for name, value in options.items() if name not in ("head_lr", "prior_bias")}
            options |= small_options(self.dataset, options) if scale == "small" else {}
        corpus = self.corpus and self.corpus.at(scale, seed, model)
        model = model or (self.model if scale == "paper" or self.model == TINY else SCALES[scale].model)
        return replace(self, options=options, model=model, corpus=corpus, seed=seed, scale=scale)

    def cap(self, split: str) -> int | None:
        """The most rows of a split that are used."""
        if self.part:
            whole = replace(self, part=None).cap(split)
            return min(self.part, whole or self.part) if split == "train" else 0
        if self.scale == "paper":
            return None
        if self.model in LINEAR:
            return 10_000  # they are cheap, and so see the whole of Reuters
        train = SCALES[self.scale].own_rows.get(self.dataset, SCALES[self.scale].train_rows)
        dev, test = (train // 6, train // 2) if self.scale == "quick" else (SMALL_DEV_ROWS, SMALL_TEST_ROWS)
        return {"train": train, "dev": dev, "test": test}[split]


@dataclass(frozen=True)
class Line:
    """One line of a table."""

    title: str
    cell: Cell
    paper: dict[str, float] = field(default_factory=dict)  # its figures, under our names for the metrics


@dataclass(frozen=True)
class Table:
    title: str
    lines: list[Line]
    quoted: list[list[str]] = field(default_factory=list)  # the paper's figures for models that are not run here
