"""Targets that are numbers, and labels that plainly are such targets."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from ..errors import MinibertError, in_command, some
from .labels import is_blank, labels_of

SMALLEST, LARGEST = 1e-30, 1e30  # a model folder holds the head in the targets' units, and in fp32
WITH_COMMA = re.compile(r"\s*[+-]?[\d.]+(,[\d.]+)+\s*")


def as_number(value: Any) -> float | None:
    """None if it is blank. A ValueError says why it is no number."""
    if isinstance(value, list | tuple) and len(value) == 1:  # a table of one column
        value = value[0]
    if isinstance(value, list | tuple):
        raise ValueError(f"there are {len(value)} targets, where one number is learned")
    try:
        number = math.nan if is_blank(value) else float(value.replace("−", "-") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        has_comma = isinstance(value, str) and WITH_COMMA.fullmatch(value)
        remedy = "write it with a decimal point, and nothing between thousands" if has_comma else "mend or clear it"
        raise ValueError(f"{value!r:.60} is not a number: {remedy}") from None
    if abs(number) > LARGEST:
        raise ValueError(f"{value!r:.60} is past the limit of {LARGEST:g}: mend or clear it")
    return None if math.isnan(number) else number


def as_numbers(values: Sequence[Any], split: str) -> list[float | None]:
    numbers = []
    for index, value in enumerate(values):
        try:
            numbers.append(as_number(value))
        except ValueError as error:
            raise MinibertError(f"in {split} row {index}, {error}") from None
    return numbers


def refuse_measurements(labels: Sequence[Any]) -> None:
    """As classes, 3.8 and 3.9 would be no more alike than 3.8 and 0."""
    distinct = dict.fromkeys(label for row in labels for label in labels_of(row, multi_label=False))
    if _are_measurements(distinct, len(labels)):
        remedy = "--task regress" if in_command.get() else "Regressor"
        raise MinibertError(
            f"the labels are continuous numbers, {len(distinct):,} of them ({some(distinct, 4)}): for regression use "
            f"{remedy}; or if they are names of classes, put a letter before each"
        )


def _are_measurements(labels: Collection[Any], rows: int) -> bool:
    """A few values that repeat, such as half stars, are classes."""
    numbers = set()
    for label in labels:
        with suppress(ValueError):
            numbers.add(as_number(label.replace(",", ".") if isinstance(label, str) else label) or 0.0)
    if len(numbers) < 0.8 * len(labels):  # a few may be such as "NA"
        return False
    if any(isinstance(label, str) and re.match(r"\s*0\d", label) for label in labels):  # codes, such as 007.1
        return False
    if not all(number.is_integer() for number in numbers):
        are_halves = all((2 * number).is_integer() for number in numbers)
        return len(numbers) > 20 or len(numbers) >= max(5, rows / 2) and not are_halves
    # Classes may be numbered, but then their numbers lie close together.
    return len(numbers) > max(20, rows / 2) and max(numbers) - min(numbers) > 5 * len(numbers)
