"""Errors, warnings and progress messages, and the checks of options. Every room but `model` may import this."""

import importlib
import math
import numbers
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from types import ModuleType

in_command = ContextVar("in_command", default=False)  # set by the command line, whose users know options as flags
_is_speaking = ContextVar("is_speaking", default=True)
_noted: ContextVar[list[str] | None] = ContextVar("noted", default=None)


class MinibertError(ValueError):
    """A problem that the user can mend. The message is one line: the cause, then the remedy."""


class MinibertWarning(UserWarning):
    """Something that may change a result, but does not stop the work."""


def argument(name: str, value: object = None) -> str:
    """An option as the caller would write it: `--long windows` in a command, and `long="windows"` in Python."""
    if not in_command.get():
        if value is None:
            return name
        return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"
    if value is None or value is True:
        return flag(name)
    return flag(f"no_{name}") if value is False else f"{flag(name)} {value}"


def flag(name: str) -> str:
    if name == "label_words":  # The flag gives one label's words at a time.
        return "--label-word"
    return f"--{name.replace('_', '-')}"


def is_launched() -> bool:
    """Whether torchrun started this process among others. A stray RANK or WORLD_SIZE does not make it so."""
    size = os.environ.get("WORLD_SIZE", "")
    return size.isdecimal() and int(size) > 1 and all(name in os.environ for name in ("RANK", "MASTER_ADDR"))


@contextmanager
def one_voice() -> Iterator[None]:
    """Processes that train together would all say the same, so inside this only the first one speaks."""
    is_first = not is_launched() or os.environ["RANK"] == "0"
    with nullcontext() if is_first else silent():
        yield


@contextmanager
def silent() -> Iterator[None]:
    """Inside this, there are no warnings and no progress."""
    before = _is_speaking.set(False)
    try:
        yield
    finally:
        _is_speaking.reset(before)


def is_speaking() -> bool:
    return _is_speaking.get()


@contextmanager
def noting_warnings(noted: list[str]) -> Iterator[None]:
    """Inside this, each warning is also added to `noted`, even if the user has chosen not to see it."""
    before = _noted.set(noted)
    try:
        yield
    finally:
        _noted.reset(before)


def warn(message: str) -> None:
    if is_speaking():
        if (noted := _noted.get()) is not None:
            noted.append(printable(message))
        warnings.warn(printable(message), MinibertWarning, stacklevel=3)


def tell(message: str, quiet: bool) -> None:
    if not quiet and is_speaking():
        print(printable(message), file=sys.stderr)


def printable(text: object) -> str:
    """Users' text on one line, with nothing in it that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def some(items: Collection[object], limit: int = 8) -> str:
    """A list short enough for a message: "a, b, c and 12 more"."""
    shown = ", ".join(str(item)[:60] for item in list(items)[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MinibertError(f'this needs {module}: run pip install ".[{extra}]" in a clone of minibert') from error


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise MinibertError(f"{argument(name)} must be one of {', '.join(choices)}, not {value!r}")


def check_count(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise MinibertError(f"{argument(name)} must be a whole number of at least {minimum}, not {value!r}")


def check_switch(name: str, value: object) -> None:
    if value not in (True, False):
        raise MinibertError(f"{argument(name)} must be True or False, not {value!r}")


def check_positive(name: str, value: object) -> None:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise MinibertError(f"{argument(name)} must be a number above 0, not {value!r}")


def check_share(name: str, value: object) -> None:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < 1:
        raise MinibertError(f"{argument(name)} must be at least 0 and below 1, not {value!r}")
