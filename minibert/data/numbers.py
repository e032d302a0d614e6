"""A regressor's targets; and the check that a classifier has not been given such targets as its labels."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from ..errors import MinibertError, in_command, some
from .labels import Label, is_blank, labels_of
from .rows import Json

# A model folder holds the head in the targets' units, and in fp32.
SMALLEST = 1e-30
LARGEST = 1e30
WITH_COMMA = re.compile(r"\s*[+-]?[\d.]+(,[\d.]+)+\s*")
PUNCTUATED = re.compile(r"[+\-−]?[\d\s]*[.,][\d\s.,]*([eE][+-]?\d+)?")
DECIMAL_COMMA = re.compile(r"[+\-−]?([1-9]\d{0,2}([.\s]\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?")  # such as 1.234,5
THOUSANDS_COMMA = re.compile(r"[+\-−]?[1-9]\d{0,2},\d{3}")
CODE = re.compile(r"\s*0\d")  # such as 007.1


def as_number(value: Any) -> float | None:
    """One target as a number, or None if it is blank."""
    if isinstance(value, list | tuple) and len(value) == 1:  # a row of a table with one column
        value = value[0]
    if isinstance(value, list | tuple):
        raise MinibertError(f"there are {len(value)} targets, where one number is learned")
    if is_blank(value):
        return None
    spelled = value.replace("\N{MINUS SIGN}", "-") if isinstance(value, str) else value
    try:
        number = float(spelled)
    except (TypeError, ValueError, OverflowError):
        has_comma = isinstance(value, str) and WITH_COMMA.fullmatch(value)
        remedy = "write it with a decimal point, and nothing between thousands" if has_comma else "mend or clear it"
        raise MinibertError(f"{value!r:.60} is not a number: {remedy}") from None
    if abs(number) > LARGEST:
        raise MinibertError(f"{value!r:.60} is past the limit of {LARGEST:g}: mend or clear it")
    return None if math.isnan(number) else number


def with_decimal_points(column: Sequence[Json], has_semicolons: bool) -> list[Json]:
    """A file's column of targets, rewritten with decimal points if it is plainly written with decimal commas.

    "1,250" may mean either, so another cell such as "3,5" must settle it, or else semicolons between the file's cells.
    """
    cells = {cell for cell in column if isinstance(cell, str) and PUNCTUATED.fullmatch(cell.strip())}
    with_comma = [cell.strip() for cell in cells if "," in cell]
    is_settled = any(has_semicolons or not THOUSANDS_COMMA.fullmatch(cell) for cell in with_comma)
    if not is_settled or not all(DECIMAL_COMMA.fullmatch(cell.strip()) for cell in cells):
        return list(column)
    rewritten = {cell: re.sub(r"[.\s]", "", cell).replace(",", ".") for cell in cells}
    return [rewritten.get(cell, cell) if isinstance(cell, str) else cell for cell in column]


def are_mostly_numbers(column: Sequence[Json]) -> bool:
    filled = [cell for cell in column if not is_blank(cell)]
    return 2 * sum(map(is_number, filled)) > len(filled)


def is_number(cell: Json) -> bool:
    """With a decimal point or a decimal comma."""
    try:
        return as_number(cell.replace(",", ".") if isinstance(cell, str) else cell) is not None
    except MinibertError:
        return False


def as_numbers(values: Sequence[object], split: str) -> list[float | None]:
    """A split's targets. An error names the split and the row."""
    numbers = []
    for index, value in enumerate(values):
        try:
            numbers.append(as_number(value))
        except MinibertError as error:
            raise MinibertError(f"in {split} row {index}, {error}") from None
    return numbers


def refuse_measurements(labels: Sequence[object]) -> None:
    """Refuse labels that are continuous numbers. As classes, 3.8 and 3.9 would be no more alike than 3.8 and 0."""
    distinct = dict.fromkeys(label for row in labels for label in labels_of(row, multi_label=False))
    if _are_measurements(distinct, len(labels)):
        remedy = "--task regress" if in_command.get() else "Regressor"
        raise MinibertError(
            f"the labels are continuous numbers, {len(distinct):,} of them ({some(distinct, 4)}): for regression use "
            f"{remedy}; or if they are names of classes, put a letter before each"
        )


def _are_measurements(labels: Collection[Label], rows: int) -> bool:
    numbers = set()
    for label in labels:
        with suppress(MinibertError):
            number = as_number(label.replace(",", ".") if isinstance(label, str) else label)
            numbers.add(number or 0.0)
    if len(numbers) < 0.8 * len(labels):  # A few may be words such as "NA".
        return False
    if any(isinstance(label, str) and CODE.match(label) for label in labels):
        return False

    if all(number.is_integer() for number in numbers):
        # Classes may be numbered, but then their numbers repeat, or lie close together.
        return len(numbers) > max(20, rows / 2) and max(numbers) - min(numbers) > 5 * len(numbers)
    if len(numbers) > 20:
        return True
    # A few values are classes if they repeat, or if they are such as half stars.
    seldom_repeat = len(numbers) >= max(5, rows / 2)
    are_halves = all((2 * number).is_integer() for number in numbers)
    return seldom_repeat and not are_halves
