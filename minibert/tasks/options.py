"""The estimators' options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..errors import MinibertError, argument, check_choice, check_share
from ..model.heads import POOLINGS
from ..text.auxiliary import AUX_FORMS, QUESTION, TEMPLATE
from ..text.inputs import InputFormat
from ..text.sequences import LONG_MODES
from ..training.options import RunOptions, choice, count, option, positive, switch
from . import regression, tagging
from .metrics import METRICS, PAIR_METRICS
from .multi_label import TUNINGS

METRIC_HELP = "The dev score that chooses the epoch"


def _check_threshold(name: str, value: object) -> None:
    if isinstance(value, str):  # a number is checked against the labels
        check_choice(name, value, TUNINGS)


def _check_weights(name: str, value: object) -> None:
    if not isinstance(value, Mapping) and value != "balanced":
        raise MinibertError(f'{argument(name)} must be "balanced", or give a weight for each label, not {value!r}')


@dataclass(kw_only=True, eq=False, repr=False)
class FineTuningOptions(RunOptions):
    epochs: Any = count(None, "Passes over the data; by default 3, or up to 20 if there are few rows")
    batch_size: Any = count(None, "Examples in a batch, over all processes; by default 24, or 8 with windows")
    lr: Any = positive(None, "The peak learning rate; by default 3e-5 for BERT-base, and more for a narrower model")
    max_length: int | None = count(None, "Tokens in a sequence; by default the model's own limit, usually 512")
    head_lr: Any = positive(None, "The output layer's rate; by default higher, the more so with many labels")
    metric: str | None = None  # each estimator has its own choices
    dev_share: float = option(
        0.1, "The share cut off as dev if none is given; 0 keeps the last epoch", float, check_share
    )
    patience: int | None = count(None, "Stop after this many epochs with no better dev score")
    dropout: float | None = option(None, "In place of all the model's own rates", float, check_share)
    freeze: int | None = count(None, "Leave the embeddings, and this many of the first layers, as they are", minimum=0)
    warm_start: bool | None = switch(
        None, "Keep the head of a fine-tuned model; by default if the rows share its labels"
    )

    def _check(self) -> None:
        """Refuse options that do not go together."""
        self._form()

    def _form(self) -> InputFormat:
        """But for the length and whether there are pairs, which the model and the data decide."""
        return InputFormat(long="windows")

    def _needing_dev(self) -> list[str]:
        return [name for name in ("patience", "metric") if getattr(self, name)]


@dataclass(kw_only=True, eq=False, repr=False)
class TaggerOptions(FineTuningOptions):
    metric: str | None = choice(None, tagging.METRICS, METRIC_HELP)


@dataclass(kw_only=True, eq=False, repr=False)
class WholeTextOptions(FineTuningOptions):
    long: str | None = choice(
        None, LONG_MODES, "What to read of a long text; by default windows if many are, else head"
    )
    max_windows: int = count(16, "Windows per document", minimum=2)
    pooling: str | None = choice(None, POOLINGS, "The vector for a sequence; by default cls, or as suits the model")

    def _form(self) -> InputFormat:
        return InputFormat(long=self.long or "head", max_windows=self.max_windows)


@dataclass(kw_only=True, eq=False, repr=False)
class RegressorOptions(WholeTextOptions):
    metric: str | None = choice(None, regression.METRICS, METRIC_HELP)


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierOptions(WholeTextOptions):
    metric: str | None = choice(None, METRICS + PAIR_METRICS, METRIC_HELP)
    aux: str | None = choice(None, AUX_FORMS, "A second segment: a question, each label, or each label in a template")
    question: str = option(QUESTION, "For aq")
    template: str = option(TEMPLATE, "For awa")
    label_words: Mapping[Any, str] | None = option(None, "For aa and awa: words for a label, in place of its name")
    negatives: int | None = count(
        None, "For aa and awa: wrong labels per text, drawn afresh each epoch; by default all"
    )
    multi_label: bool | None = switch(None, "A text has any number of labels")
    threshold: float | str | Mapping[Any, float] = option(
        0.5, "If multi-label: a number, or tune or per-label to choose on dev", check=_check_threshold
    )
    prior_bias: bool | None = switch(None, "Start the output bias at the labels' log-odds; by default if multi-label")
    class_weights: str | Mapping[Any, float] | None = option(
        None, "How much each label counts in the loss: balanced, or weights by label", check=_check_weights
    )
    calibrate: bool = switch(False, "Scale the probabilities so that, on dev, they are as often right as they say")

    def _check(self) -> None:
        super()._check()
        for name, is_given in (("negatives", self.negatives), ("metric", self.metric in PAIR_METRICS)):
            if is_given and not self._form().per_label:
                given = argument(name, getattr(self, name))
                raise MinibertError(f"{given} applies only with {argument('aux', 'aa')} or {argument('aux', 'awa')}")
        if self.threshold != 0.5 and not self.multi_label:
            raise MinibertError(f"{argument('threshold')} applies only with {argument('multi_label', True)}")

    def _form(self) -> InputFormat:
        return replace(super()._form(), aux=self.aux or "none", question=self.question, template=self.template)

    def _needing_dev(self) -> list[str]:
        return (
            ["threshold"] * (self.threshold in TUNINGS) + ["calibrate"] * bool(self.calibrate) + super()._needing_dev()
        )
