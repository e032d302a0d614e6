"""What earlier releases stored, turned into today's form as it is read. No other file knows the older formats.

Format 1 is that of release 0.1.0. A run that it stopped keeps its weights, moments, progress and dev rows, and its
remaining updates follow today's rules. It did not store which rows it had, so those are worked out again as it did.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..data.overlap import without
from ..errors import warn
from ..model.config import Config
from ..text.inputs import Text
from .hub import SHORT_NAMES, base_model
from .settings import Settings
from .vocabulary import CHECKSUM_KEY

ORIGIN = "rules"  # the setting that holds the rules under which a run was begun; format 1 lacks it
RULES = 3  # today's. Release 0.2.0 began its runs under rules 2, and stored them in the same format.
Stored = Mapping[str, Any]  # a run's settings, or another object of JSON
Task = TypeVar("Task")

# Model folders.


def tokenizer_side_files(
    ours: Settings, settings: Settings, pipeline: Settings, added: Settings, special: Settings
) -> tuple[Settings, Settings]:
    """added_tokens.json and special_tokens_map.json, or empty ones if they are not this model's.

    When format 1 overwrote a model, it left these files in the folder, though it had trained without them.
    """
    is_format_1 = bool(ours) and CHECKSUM_KEY not in ours
    if not is_format_1 or pipeline or "added_tokens_decoder" in settings:
        return added, special
    if added:
        warn(f"{added.model} was trained without the tokens in its added_tokens.json, so they are not used")
    return Settings(added.model, added.file, {}), Settings(special.model, special.file, {})


def training_record(record: Stored) -> dict[str, Any]:
    """What a folder says of its training. Format 1 kept the local path of the starting model, which is private."""
    name = record.get("run", {}).get("model", "")
    if name in SHORT_NAMES:  # Up to release 0.2.0 no base was recorded, but a short name has always been pinned.
        return {"base": base_model(*SHORT_NAMES[name]), **record}
    model = Path(name)
    if not model.is_absolute():
        return dict(record)
    return {**record, "run": record["run"] | {"model": f"{model.name} (a folder elsewhere)"}}


# Stopped runs.


def origin(earlier: Stored) -> dict[str, int]:
    """The mark for the settings of a run that goes on from `earlier`, by which it is known if it is stopped again."""
    return {ORIGIN: earlier.get(ORIGIN, 1) if earlier else RULES}


def run_settings(stored: Stored, model: str, config: Config) -> dict[str, Any]:
    """A run's settings, with all that format 1 left unsaid. `model` and `config` are those that it is resumed with."""
    settings = dict(stored)
    if not _is_format_1(stored):
        return settings
    if "model_digest" not in stored and Path(stored["model"]).resolve() != Path(model).resolve():
        settings["model_digest"] = "unknown"  # It knew its model by the path alone, and this is another.
    if "multi_label" not in stored:  # Post-training had all its settings written out.
        return settings

    has_sigmoid_head = stored["multi_label"] and stored["aux"] not in ("aa", "awa")
    implied = {
        "head_lr": 6.4 / config.hidden_size if has_sigmoid_head else stored["lr"],
        "max_length": config.max_positions,
        "warm_start": False,
    }
    if stored["class_weights"]:  # Its dev scores were not weighted, and later ones must be comparable with them.
        implied["metric"] = "micro_f1" if stored["multi_label"] else "accuracy"
    unsaid = {name: value for name, value in implied.items() if stored.get(name) is None}
    return {"metric": None, "freeze": None, **settings, **unsaid, "chosen": [*stored.get("chosen", []), *unsaid]}


def resume_state(
    header: dict[str, Any], tensors: dict[str, Tensor], trained: Mapping[str, Tensor], scaler: Stored
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A state file's header and tensors. `trained` are the network's weights, and `scaler` is a new scaler's state.

    Format 1 numbered the weights. It kept the loss scale, and the decay of unused word embeddings, as tensors.
    """
    if header["format_version"] > 1:
        return header, tensors
    progress = header["progress"] | {"bad_steps": int(tensors["bad_steps"])}
    header = header | {"progress": progress, "scaler": {**scaler, "scale": float(tensors["loss_scale"])}}
    renamed = {name: tensor for name, tensor in tensors.items() if name.startswith("best.")}
    for index, (name, weight) in enumerate(trained.items()):
        renamed[f"step.{name}"] = tensors[f"steps.{index}"]
        for new, old in (("weight", "master"), ("exp_avg", "mean"), ("exp_avg_sq", "square")):
            saved = tensors[f"{old}.{index}"]
            if len(saved) == len(weight) - 1:  # The used word embeddings now have a last row for all the others.
                last = float(tensors["decay"]) if new == "weight" else 0.0
                saved = torch.cat([saved, torch.full_like(saved[:1], last)])
            renamed[f"{new}.{name}"] = saved
    return header, renamed


def has_older_rules(earlier: Stored) -> bool:
    """Whether release 0.2.0 or an earlier one began the run. It then trains the whole model, whatever its labels."""
    return bool(earlier) and earlier.get(ORIGIN, 1) < RULES


def keeps_last_as_begun(earlier: Stored, cut_rows: int) -> bool:
    """Under older rules, few dev rows still chose the epoch if the user had given the number of epochs."""
    return "epochs" in earlier.get("chosen", []) and 0 < cut_rows < 100


def labels_as_begun(earlier: Stored, labels: Any) -> Any:
    """Format 1 knew the columns of a table of 0 and 1 by their numbers alone."""
    return np.asarray(labels) if _is_format_1(earlier) and hasattr(labels, "columns") else labels


def task_as_begun(earlier: Stored, task: Task) -> Task:
    """Under older rules, a tagger learned each word at its first piece alone, however many parts the word had."""
    if has_older_rules(earlier) and hasattr(task, "tags_parts"):
        return replace(task, tags_parts=False, inner={})  # type: ignore[type-var]
    return task


def copies_as_begun(earlier: Stored, first_copies: np.ndarray) -> np.ndarray:
    """The rows that the dev split keeps together. Format 1 took each row alone, whether or not its text recurred."""
    return np.arange(len(first_copies)) if _is_format_1(earlier) else first_copies


def corpus_as_begun(earlier: Stored, documents: list[str], excluded: Iterable[Text]) -> list[str]:
    """The documents that are left for post-training, from which the held-out ones are then drawn."""
    return _without_whole_texts(documents, excluded) if _is_format_1(earlier) else without(documents, excluded)


def vocabulary_keeps_marks(earlier: Stored) -> bool:
    """Up to release 0.2.0, `pretrain` stripped every accent and mark. A resumed run must learn its vocabulary again."""
    return earlier.get("keeps_marks", False) if earlier else True


def _without_whole_texts(documents: list[str], excluded: Iterable[Text]) -> list[str]:
    """Format 1 left out only the documents that were, letter for letter, an excluded text."""

    def letters(text: Text) -> str:
        return re.sub(r"[\W_]+", "", "".join(text).casefold())

    unwanted = set(map(letters, excluded))
    return [document for document in documents if letters(document) not in unwanted]


def _is_format_1(settings: Stored) -> bool:
    return bool(settings) and settings.get(ORIGIN, 1) == 1
