"""Parity's comparison, in words for a student: which value went wrong, where in it, and what to look at."""

from collections import Counter

import torch

from tests.reference.comparison import TOLERANCE, first_difference


class Wrong(Exception):
    """The first thing that is wrong with an answer."""


def require(holds, message):
    if not holds:
        raise Wrong(message)


def right(name):
    print(f"right  {name}")


def compare(name, yours, expected, hint, tolerance=TOLERANCE):
    """Raises `Wrong`, unless the two tensors differ by rounding alone."""
    require(isinstance(yours, torch.Tensor), f"For {name}, you gave {yours!r:.60}, which is no tensor.")
    if yours.shape != expected.shape:
        found = f"Its shape should be {list(expected.shape)}, and yours is {list(yours.shape)}."
    elif first_difference({name: [yours.detach()]}, {name: [expected.detach()]}, tolerance=tolerance).is_rounding:
        return
    else:
        worst = torch.unravel_index((yours - expected).abs().argmax(), expected.shape)
        place = f"At {[int(index) for index in worst]} it" if worst else "It"
        found = f"{place} should be {expected[worst].item():.6g}, and yours is {yours[worst].item():.6g}."
    raise Wrong(f"The first value that differs is {name}.\n       {found}\n       {hint}")


def follow(title, function, steps, result, hint):
    """Run `function(tap)`. Each value is compared as it is tapped, and then what the function returns.

    `steps` maps a name to its hint and its values: one for the batch, or inside attention one for each sequence.
    """
    taps = Counter()

    def tap(name, value):
        require(name in steps, f"{title} has no value called {name!r}: tap {', '.join(steps)}.")
        step_hint, values = steps[name]
        require(taps[name] < len(values), f"{name} is tapped too often: the check has {len(values)} of them.")
        label = f"{name} of sequence {taps[name]}" if len(values) > 1 else name
        compare(label, value, values[taps[name]], step_hint)
        right(label)
        taps[name] += 1
        return value

    returned = function(tap)
    if untapped := [name for name in steps if not taps[name]]:
        hint += f"\n       Or the mistake is earlier: to find out, tap {', '.join(untapped)}."
    compare(f"the result of {title}", returned, result, hint)
    right(f"the result of {title}")
