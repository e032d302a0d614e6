"""The options that every fit takes. Each task's file adds its own."""

from dataclasses import dataclass

from ..errors import check_share
from ..model.heads import POOLINGS
from ..text.inputs import InputFormat
from ..text.sequences import LONG_MODES
from ..training.options import RunOptions, choice, count, option, positive, switch

METRIC_HELP = "The dev score that chooses the epoch"


@dataclass(frozen=True, kw_only=True)
class FitOptions(RunOptions):
    max_length: int | None = count(None, "Tokens in a sequence; by default the model's own limit, usually 512")
    head_lr: float | None = positive(None, "The output layer's rate; by default higher, the more so with many labels")
    metric: str | None = option(None, METRIC_HELP)  # Each task declares it again, with its own choices.
    dev_share: float | None = option(
        None, "The share cut off as dev if none is given; by default 0.1, or 0 with very few rows", float, check_share
    )
    patience: int | None = count(None, "Stop after this many epochs with no better dev score")
    dropout: float | None = option(None, "In place of all the model's own rates", float, check_share)
    freeze: int | None = count(None, "Leave the embeddings, and this many of the first layers, as they are", minimum=0)
    warm_start: bool | None = switch(
        None, "Keep the head of a fine-tuned model; by default if the rows share its labels"
    )

    def check_together(self) -> None:
        """Refuse options that do not go together."""
        self.input_format()

    def input_format(self) -> InputFormat:
        """How texts are read, apart from the length and whether they are pairs, which the model and the data decide."""
        return InputFormat(long="windows")

    def usual_length(self, limit: int) -> int:
        """The tokens in a sequence if nobody chooses, for a model that has this limit."""
        return limit

    def needing_dev(self) -> list[str]:
        """The options that are given, and that cannot be honoured without dev rows."""
        return [name for name in ("patience", "metric") if getattr(self, name)]

    @property
    def head_pooling(self) -> str:
        return "cls"

    @property
    def wants_calibration(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class WholeTextOptions(FitOptions):
    """For a task with one target for a whole text, which must therefore be pooled into one vector."""

    long: str | None = choice(
        None, LONG_MODES, "What to read of a long text; by default windows if many are, else head"
    )
    max_windows: int = count(16, "Windows per document", minimum=2)
    pooling: str | None = choice(None, POOLINGS, "The vector for a sequence; by default cls, or as suits the model")

    def input_format(self) -> InputFormat:
        return InputFormat(long=self.long or "head", max_windows=self.max_windows)

    @property
    def head_pooling(self) -> str:
        return self.pooling or "cls"
