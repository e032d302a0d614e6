"""An option is declared once, as a field with its type, default, check and help.

The signature, the docstring, the command's flag and the manual's table are all made from that field.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from ..checkpoint.hub import DEFAULT_MODEL, SHORT_NAMES
from ..errors import check_choice, check_count, check_positive, check_switch
from ..runtime import PRECISIONS

Options = TypeVar("Options", bound="RunOptions")
MODEL_HELP = f"A folder, a hub id (perhaps with @revision), or one of {', '.join(SHORT_NAMES)}"


def option(default: object, help: str, kind: type = str, check: Callable[..., None] | None = None) -> Any:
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


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What every kind of training takes."""

    # In Python, the model may also be a `Bert`. It is the one option that may be given by its position.
    model: Any = field(default=DEFAULT_MODEL, kw_only=False, metadata={"help": MODEL_HELP, "kind": str})
    epochs: int | None = count(None, "Passes over the data; by default 3, or more if there are few rows")
    batch_size: int | None = count(
        None, "Examples in a batch, over all processes; by default 24, or down to 8 with few rows or windows"
    )
    lr: float | None = positive(
        None, "The peak learning rate; by default 3e-5 for BERT-base, and more for a narrower model"
    )
    seed: int = count(0, "For every random choice", minimum=0)
    accumulate: int = count(1, "Batches per update")
    gradient_checkpointing: bool = switch(False, "Less memory, for about a third more time")
    compile: bool | None = switch(None, "Use torch.compile, on CUDA only; off unless asked for")
    device: str = option("auto", "auto, cpu, mps, cuda or cuda:N")
    precision: str = choice("auto", PRECISIONS, "Of the matrix products; int8 is for prediction on a CPU")
    log: str | Path | None = option(None, "A file for each update's loss and rate, as JSON Lines")
    quiet: bool = switch(False, "Print no progress; warnings remain")

    def values(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def with_values(self: Options, values: Mapping[str, Any]) -> Options:
        return replace(self, **values)

    def check_each(self) -> None:
        """Refuse a value that its option can never take."""
        for each in fields(self):
            value = getattr(self, each.name)
            is_left_open = value is None and each.default is None
            check = each.metadata.get("check")
            if check and not is_left_open:
                check(each.name, value)


def docstring_with(documented: object, options: type[RunOptions]) -> str:
    """The docstring of a class or function, followed by an entry for each option."""
    lines = [inspect.getdoc(documented) or ""]
    for each in fields(options):
        meaning = f"{each.metadata['help']}."
        if "choices" in each.metadata:
            meaning += f" One of {', '.join(each.metadata['choices'])}."
        lines += [f"{each.name} : default {each.default!r}", f"    {meaning}"]
    return "\n".join(lines)


def show_options(function: Callable[..., object], options: type[RunOptions]) -> None:
    """Spell out a function's `**options` in its signature and its docstring, so that `help()` is enough."""
    signature = inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    added = [each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(options).parameters.values()]
    vars(function)["__signature__"] = signature.replace(parameters=own + added)
    function.__doc__ = docstring_with(function, options)
