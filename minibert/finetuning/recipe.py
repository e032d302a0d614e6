"""The rule for what a user leaves open: how texts are read, the rates, and the number of updates.

The papers' recipe is for BERT-base on thousands of rows. docs/defaults.md shows what this gains over it.
"""

import math
from dataclasses import replace
from typing import Any, TypeVar

from ..checkpoint.reading import Checkpoint
from ..tasks.options import FineTuningOptions, WholeTextOptions
from ..tasks.task import Task
from ..text.inputs import Inputs
from .warm_start import Kept

Options = TypeVar("Options", bound=FineTuningOptions)
RECIPE = ("epochs", "batch_size", "lr", "head_lr", "pooling", "long")

WIDTH, LR, UPDATES = 768, 3e-5, 200  # BERT-base's. A narrower model needs larger steps, and more of them.
MAX_LR = 5e-4
MIN_EPOCHS, MAX_EPOCHS = 3, 20
BATCH_SIZE = 24
# With windows. It takes many updates to find a few words in a long text, and each is dear.
LONG_BATCH_SIZE, LONG_UPDATES = 8, 400
KEPT_LR = 0.2  # the share of the rate at which a trained model goes on, so that it forgets little
MIN_DEV_ROWS = 100  # fewer tell the epochs apart mostly by luck, and may pick one that has learned nothing yet
MAX_CUT = 0.05  # the share of the training texts that may lose their ends


def left_open(options: FineTuningOptions) -> list[str]:
    return [name for name in RECIPE if getattr(options, name, "absent") is None]


def with_reading(options: Options, start: Checkpoint, texts: Inputs, kept: Kept | None) -> Options:
    if not isinstance(options, WholeTextOptions):  # a tagger reads every token, and pools none
        return options
    if kept:
        return replace(options, long=options.long or kept.form.long, pooling=options.pooling or kept.pooling)  # type: ignore[return-value]
    too_long = texts.read_as("head").count_cut()
    saved = too_long - texts.read_as("windows").count_cut()
    long = options.long or ("windows" if saved > MAX_CUT * len(texts) and not options.max_length else "head")
    # Google's [CLS] hardly tells one window from the next. A mean does, but in a full window it drowns a sentence.
    usual = "cls" if long != "windows" else "max" if 2 * too_long > len(texts) else "mean"
    pooling = options.pooling or start.vectors.pooling or usual
    return replace(options, long=long, pooling=pooling)  # type: ignore[return-value]


def skips_pooler(pooling: str, long: str, start: Checkpoint) -> bool:
    """Whether a new head's pooler starts as the identity. Trained on other vectors, it would scramble these."""
    return pooling == start.vectors.pooling or long == "windows" and pooling in ("mean", "max")


def with_rates(options: Options, width: int, task: Task, examples: int, kept: Task | None) -> Options:
    """`kept` is the task of the head that the run goes on from."""
    narrowness, has_windows = WIDTH / width, getattr(options, "long", None) == "windows"
    options = replace(options, batch_size=options.batch_size or (LONG_BATCH_SIZE if has_windows else BATCH_SIZE))
    updates = min(UPDATES * narrowness, LONG_UPDATES if has_windows else math.inf)
    enough = math.ceil(updates / _updates_per_epoch(options, examples))
    epochs = options.epochs or min(max(enough, MIN_EPOCHS), MAX_EPOCHS)
    lr = options.lr or _rounded(min(LR * narrowness**1.5, MAX_LR) * (KEPT_LR if kept else 1))
    has_new_outputs = not kept or len(task.head.outputs) > len(kept.head.outputs)
    # An Adam step moves a logit in proportion to the number of its inputs.
    head_lr = options.head_lr or (max(lr, _rounded(task.head_step / width)) if has_new_outputs else lr)
    return replace(options, epochs=epochs, lr=lr, head_lr=head_lr)


def keeps_last_epoch(options: FineTuningOptions, chosen: list[str], cut_rows: int) -> bool:
    """Whether the rows that were cut off as dev only score the run. The rule's epochs suit being run to their end."""
    return "epochs" in chosen and 0 < cut_rows < MIN_DEV_ROWS and not (options.metric or options.patience)


def as_begun(options: Options, earlier: dict[str, Any], task: Task, width: int) -> Options:
    """A resumed run keeps the values that it began with, whichever rule chose them."""
    if earlier["head_lr"] is None:  # format 1 did not record the one that it chose
        earlier["head_lr"] = 6.4 / width if task.head.multi_label else earlier["lr"]
    begun: dict[str, Any] = {name: earlier.get(name) for name in left_open(options)}
    return replace(options, **begun)


def describe(options: Any, chosen: list[str], examples: int) -> str:
    def shown(name: str) -> str:
        value = getattr(options, name)
        return f"{name} {value if isinstance(value, str) else f'{value:g}'}"

    groups = {"chosen": chosen, "given": [name for name in RECIPE if hasattr(options, name) and name not in chosen]}
    parts = [f"{', '.join(map(shown, names))} ({how})" for how, names in groups.items() if names]
    return f"recipe:  {'; '.join(parts)}; {options.epochs * _updates_per_epoch(options, examples):,} updates"


def _updates_per_epoch(options: FineTuningOptions, examples: int) -> int:
    return math.ceil(examples / (options.batch_size * options.accumulate))


def _rounded(rate: float) -> float:
    """So that the rate that is printed is the one that is used."""
    return float(f"{rate:.2g}")
