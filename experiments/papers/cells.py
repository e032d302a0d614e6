"""A cell is one run that a table asks for. Tables that ask for the same run share it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from .scales import MINI_LM, SCALES, TINY, Options, most_rows, scaled_options

LINEAR = ("LR", "SVM")
NEURAL = ("KimCNN", "XML-CNN", "HAN", "SGM", "LSTM-base", "LSTM-reg")
WIDTHS = {TINY: 128, MINI_LM: 384, "bert-base-uncased": 768, "bert-base-cased": 768, "bert-large-uncased": 1024}
LINEAR_ROWS = 10_000  # The linear models are cheap, so at every scale they see the whole of Reuters.


def full_recipe(options: Options, model: str) -> Options:
    """The options with all that the papers take for granted, so that no default of minibert's has a say."""
    if model in LINEAR + NEURAL or "objective" in options:
        return options
    usual = {"aux": "none", "pooling": "cls", "long": "head", "batch_size": 24, "multi_label": False}
    if options.get("multi_label"):  # This is the best of `docbert.HEADS`. The options may state the paper's instead.
        head = {"head_lr": 6.4 / WIDTHS.get(model, 768), "prior_bias": True}
    else:
        head = {"head_lr": options["lr"], "prior_bias": False}
    return usual | head | options


@dataclass(frozen=True)
class Cell:
    dataset: str
    options: Options = field(default_factory=dict)  # for `Classifier`, or for `post_train`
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
    def recipe(self) -> Options:
        return full_recipe(self.options, self.model)

    @property
    def settings(self) -> Options:
        """What a record must have, to be this cell's."""
        return self.recipe | self.stated_settings

    @property
    def stated_settings(self) -> Options:
        """The options, and whichever of the other fields are set."""
        others = {
            "corpus": {"dataset": self.corpus.dataset, **self.corpus.settings} if self.corpus else None,
            "exclude": list(self.exclude),
            "part": self.part,
            "vectors": Path(self.vectors).name,
            "exclude_parts": bool(self.exclude),  # A record without it left out only whole texts, and does not count.
            "digest": self.digest,
        }
        return self.options | {name: value for name, value in others.items() if value}

    def at(
        self, scale: str, seed: int, model: str | None = None, epochs: int | None = None, vectors: str | None = None
    ) -> "Cell":
        """The cell as it is really run: at a scale, and with whatever the command gives in place of the paper's."""
        cell = replace(self, scale=scale, seed=seed)
        if self.model in LINEAR:
            return cell
        options = self.options | {"epochs": epochs or self._epochs_at(scale)}
        if self.model in NEURAL:
            own_vectors = TINY if scale == "quick" else self.vectors
            return replace(cell, options=options, vectors=vectors or own_vectors)
        own_model = self.model
        if scale != "paper" and self.model != TINY:  # A recipe that is made for BERT tiny stays as it is.
            options = scaled_options(options, self.dataset, scale)
            own_model = SCALES[scale].model
        corpus = self.corpus.at(scale, seed, model) if self.corpus else None
        return replace(cell, options=options, model=model or own_model, corpus=corpus)

    def _epochs_at(self, scale: str) -> int:
        if scale != "quick":
            return self.options["epochs"]
        return min(self.options["epochs"], 3 if self.options.get("multi_label") else 2)

    def max_rows(self, split: str) -> int | None:
        """The most rows of a split that are used, or None for all."""
        if self.part and split != "train":
            return 0
        if self.scale == "paper":
            return self.part
        rows = LINEAR_ROWS if self.model in LINEAR else most_rows(self.dataset, split, self.scale)
        return min(rows, self.part or rows)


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
