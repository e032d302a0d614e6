"""An option is declared once, as a field with its type, default, check and help. Flags and manual are made from it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ..checkpoint.hub import DEFAULT_MODEL, SHORT_NAMES
from ..errors import check_choice, check_count, check_positive, check_switch
from ..runtime import PRECISIONS

MODEL_HELP = f"A folder, a hub id, or one of {', '.join(SHORT_NAMES)}"


def option(default: Any, help: str, kind: type = str, check: Callable[..., None] | None = None) -> Any:
    """`kind` is what a flag's text is turned into. A default of None is chosen later, as `help` says."""
    return field(default=default, metadata={"help": help, "kind": kind, "check": check})


def count(default: int | None, help: str, minimum: int = 1) -> Any:
    return option(default, help, int, functools.partial(check_count, minimum=minimum))


def positive(default: float | None, help: str) -> Any:
    return option(default, help, float, check_positive)


def switch(default: bool | None, help: str) -> Any:
    return option(default, help, bool, check_switch)


def choice(default: str | None, choices: tuple[str, ...], help: str) -> Any:
    check = functools.partial(check_choice, choices=choices)
    return field(default=default, metadata={"help": help, "kind": str, "check": check, "choices": choices})


@dataclass(kw_only=True, eq=False, repr=False)
class RunOptions:
    """What every kind of training takes."""

    model: str | Path = field(default=DEFAULT_MODEL, kw_only=False, metadata=option(None, MODEL_HELP).metadata)
    epochs: int = count(3, "Passes over the data")
    batch_size: int = count(24, "Examples in a batch, over all processes")
    lr: float = positive(2e-5, "The peak learning rate")
    seed: int = count(0, "For every random choice", minimum=0)
    accumulate: int = count(1, "Batches per update")
    gradient_checkpointing: bool = switch(False, "Less memory, for about a third more time")
    compile: bool | None = switch(None, "Use torch.compile, on CUDA only; off unless asked for")
    device: str = option("auto", "auto, cpu, mps, cuda or cuda:N")
    precision: str = choice("auto", PRECISIONS, "Of the matrix products; int8 is for prediction on a CPU")
    log: str | Path | None = option(None, "A file for each update's loss and rate, as JSON Lines")
    quiet: bool = switch(False, "Print no progress; warnings remain")


def values(options: RunOptions) -> dict[str, Any]:
    return {each.name: getattr(options, each.name) for each in fields(options)}


def check_options(options: RunOptions) -> None:
    for each in fields(options):
        value, check = getattr(options, each.name), each.metadata.get("check")
        if check and not (value is None and each.default is None):
            check(each.name, value)


def describe(options: type[RunOptions]) -> str:
    """The options as a docstring's entries."""
    lines = []
    for each in fields(options):
        choices = f" One of {', '.join(each.metadata['choices'])}." if "choices" in each.metadata else ""
        lines += [f"{each.name} : default {each.default!r}", f"    {each.metadata['help']}.{choices}"]
    return "\n".join(lines)
