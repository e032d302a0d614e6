"""The rule for what a user leaves open: how texts are read, the learning rates, and the number of updates.

The papers' recipe is for BERT-base on thousands of rows. docs/defaults.md shows what this rule gains over it.
"""

import math
from typing import TypeVar

from ..checkpoint import migrations
from ..tasks.options import FitOptions, WholeTextOptions
from ..tasks.task import Objective, Task
from ..text.inputs import Inputs
from ..training.options import RunOptions
from ..training.resuming import EarlierRun
from ..training.trainer import Recipe
from .models import TrainedHead
from .splits import Splits
from .start import Start

Options = TypeVar("Options", bound=FitOptions)
RECIPE = ("epochs", "batch_size", "lr", "head_lr", "pooling", "long")  # the options that the rule can choose

# These suit BERT-base. A narrower model needs larger steps, and more of them.
BASE_WIDTH, BASE_LR, BASE_UPDATES = 768, 3e-5, 200
MAX_LR = 5e-4
MIN_EPOCHS, MAX_EPOCHS = 3, 20
# An epoch costs about the same in any size of batch. So few rows get their updates from small batches, not more epochs.
BATCH_SIZE, MIN_BATCH_SIZE = 24, 8
MAX_UPDATES_PER_ROW = 0.8  # By then the rows are known by heart. It is seven epochs in the smallest batches.
# With windows, it takes many updates to find a few words in a long text, and each update is dear.
WINDOWS_BATCH_SIZE, WINDOWS_MAX_UPDATES = 8, 400
WARM_START_LR_SHARE = 0.2  # A trained model goes on at a lower rate, so that it forgets little.
# A head that is trained alone costs so little that its epoch is a fixed number of updates, however few the rows.
HEAD_EPOCHS, HEAD_EPOCH_UPDATES = 5, 100
# Its learning rate times the width: with the pooler, and for the last layer alone.
POOLER_STEP, CLASSIFIER_STEP = 0.8, 4.0
MIN_DEV_ROWS = 100  # Fewer tell the epochs apart mostly by luck, and may pick one that has learned nothing yet.
MAX_TRUNCATED_SHARE = 0.05  # If more of the training texts would lose their ends, they are read in windows.


def options_to_choose(options: FitOptions, earlier: EarlierRun) -> list[str]:
    """The options that the user has not given, or had not when the run began."""
    if earlier.required_settings:
        return earlier.required_settings.get("chosen", [])
    given = options.values()
    return [name for name in (*RECIPE, "dev_share") if name in given and given[name] is None]


def with_resumed_options(options: Options, earlier: EarlierRun) -> Options:
    """A resumed run keeps the values that were chosen when it began, whichever rule chose them."""
    given, begun = options.values(), earlier.required_settings
    chosen = [*RECIPE, "warm_start", "dev_share", *begun.get("chosen", [])]
    names = [name for name in chosen if name in given and given[name] is None]
    return options.with_values({name: begun.get(name) for name in names})


def with_long_and_pooling(options: Options, start: Start, texts: Inputs, kept: TrainedHead | None) -> Options:
    """Choose how a long text is read and how a sequence is pooled, from the training `texts`."""
    if not isinstance(options, WholeTextOptions):  # Every token is read, and none is pooled.
        return options
    long, pooling = _reading_for_new_head(options, start, texts)
    if kept:  # Windows read a short text as `head` does, so a kept head may move on to them.
        long = long if kept.form.long == "head" else kept.form.long
        pooling = kept.pooling
    return options.with_values({"long": options.long or long, "pooling": options.pooling or pooling})


def skips_pooler(options: FitOptions, start: Start) -> bool:
    """Whether a new head's pooler starts as the identity. It was trained on other vectors, and would scramble these."""
    pooling = options.head_pooling
    return pooling == start.vector_pooling or (_has_windows(options) and pooling in ("mean", "max"))


def choose_recipe(options: FitOptions, width: int, objective: Objective, kept: Task | None) -> Recipe:
    """`width` is the model's hidden size, and `kept` is the task of the head that it goes on from."""
    narrowness = BASE_WIDTH / width
    epochs, batch_size = _epochs_and_batch_size(options, objective, BASE_UPDATES * narrowness)

    usual_lr = min(BASE_LR * narrowness**1.5, MAX_LR)
    lr = options.lr or _rounded(usual_lr * WARM_START_LR_SHARE if kept else usual_lr)

    # An Adam step moves a logit in proportion to the number of its inputs.
    has_new_outputs = not kept or len(objective.task.head.outputs) > len(kept.head.outputs)
    usual_head_lr = max(lr, _rounded(objective.head_step / width)) if has_new_outputs else lr
    return Recipe(epochs, batch_size, lr, options.head_lr or usual_head_lr)


def _epochs_and_batch_size(options: FitOptions, objective: Objective, updates: float) -> tuple[int, int]:
    """Enough for about so many `updates`, at the least cost."""
    rows = objective.size * objective.rows_per_example
    if _has_windows(options):
        updates = min(updates, WINDOWS_MAX_UPDATES)
        rows_per_batch: float = WINDOWS_BATCH_SIZE
    elif _compares_two_texts(objective):  # That takes longer to learn, and in small batches it may not be learned.
        rows_per_batch = BATCH_SIZE
    else:
        updates = min(updates, MAX_UPDATES_PER_ROW * rows)
        rows_per_update = rows * (options.epochs or MIN_EPOCHS) // updates
        rows_per_batch = min(max(rows_per_update, MIN_BATCH_SIZE), BATCH_SIZE)
    batch_size = options.batch_size or max(1, round(rows_per_batch / objective.rows_per_example))

    enough_epochs = math.ceil(updates / _updates_per_epoch(objective.size, batch_size, options))
    epochs = options.epochs or min(max(enough_epochs, MIN_EPOCHS), MAX_EPOCHS)
    return epochs, batch_size


def replay_recipe(options: FitOptions, width: int) -> Recipe:
    """The recipe for an update that trains the head alone. `lr` is the pooler's rate."""
    step = CLASSIFIER_STEP if options.input_format().long == "windows" else POOLER_STEP
    rate = _rounded(step / width)
    epochs, batch_size = options.epochs or HEAD_EPOCHS, options.batch_size or BATCH_SIZE
    return Recipe(epochs, batch_size, options.lr or rate, options.head_lr or rate)


def head_epoch_size(recipe: Recipe, options: RunOptions) -> int:
    return HEAD_EPOCH_UPDATES * recipe.batch_size * options.accumulate


def keeps_last_epoch(options: FitOptions, splits: Splits, task: Task, earlier: EarlierRun) -> bool:
    """Whether the dev rows are so few that they only score the run. A user's own dev rows always choose the epoch."""
    if splits.dev is None:
        return True
    is_users_own = len(splits.cut_rows) == 0
    if is_users_own or options.metric or options.patience:
        return False
    if migrations.has_older_rules(earlier.required_settings):
        return migrations.keeps_last_as_begun(earlier.required_settings, len(splits.cut_rows))
    return task.worth_in_rows(splits.dev.truth()) < MIN_DEV_ROWS


def describe_recipe(
    recipe: Recipe, options: FitOptions, chosen: list[str], objective: Objective, head_alone: bool
) -> str:
    values = options.values() | recipe._asdict()
    parts = []
    for how, is_chosen in (("chosen", True), ("given", False)):
        names = [name for name in RECIPE if name in values and (name in chosen) == is_chosen]
        if names:
            parts.append(f"{', '.join(_shown(name, values[name]) for name in names)} ({how})")
    examples = head_epoch_size(recipe, options) if head_alone else objective.size
    updates = recipe.epochs * _updates_per_epoch(examples, recipe.batch_size, options)
    return f"recipe:  {'; '.join(parts)}; {updates:,} updates"


def _reading_for_new_head(options: WholeTextOptions, start: Start, texts: Inputs) -> tuple[str, str]:
    too_long = texts.read_as("head").count_cut()
    saved_by_windows = too_long - texts.read_as("windows").count_cut()
    wants_windows = saved_by_windows > MAX_TRUNCATED_SHARE * len(texts) and not options.max_length
    long = options.long or ("windows" if wants_windows else "head")
    if start.vector_pooling or long != "windows":
        return long, start.vector_pooling or start.config.pooling
    # Google's first token hardly tells one window from the next. A mean does, but in a full one it drowns a sentence.
    return long, "max" if 2 * too_long > len(texts) else "mean"


def _compares_two_texts(objective: Objective) -> bool:
    form = objective.split.inputs.form
    return not objective.task.is_per_token and (bool(form.pairs) or form.per_label)


def _has_windows(options: FitOptions) -> bool:
    return isinstance(options, WholeTextOptions) and options.long == "windows"


def _updates_per_epoch(examples: int, batch_size: int, options: FitOptions) -> int:
    return math.ceil(examples / (batch_size * options.accumulate))


def _rounded(rate: float) -> float:
    """A rate with two digits, so that the one that is printed is the one that is used."""
    return float(f"{rate:.2g}")


def _shown(name: str, value: str | float) -> str:
    return f"{name} {value}" if isinstance(value, str) else f"{name} {value:g}"
