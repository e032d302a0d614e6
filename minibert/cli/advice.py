"""A message names its remedies wherever it arises, but not every command has the flags that they need."""

import re
from argparse import ArgumentParser

from ..errors import flag
from .kinds import training_options

FLAG = r"--[a-z][a-z-]*"
LAST_ALTERNATIVE = re.compile(rf", or ({FLAG})( [\w-]+)?$")
EITHER_FLAG = re.compile(rf"({FLAG}),? or ({FLAG})(?=,|$)")
ADVISED_FLAG = re.compile(rf"(?<!train with )(?<!trained with ){FLAG}")


def for_command(message: str, command: ArgumentParser) -> str:
    """Leave out an alternative that this command cannot follow, and send one that only `train` can follow there."""
    own = set(re.findall(FLAG, command.format_usage()))
    for either in EITHER_FLAG.finditer(message):
        usable = own.intersection(either.groups())
        if len(usable) == 1:
            message = message.replace(either[0], usable.pop())
    if last := LAST_ALTERNATIVE.search(message):
        before = message[: last.start()]
        if last[1] not in own and own.intersection(re.findall(FLAG, before)):
            message = before
    only_in_training = {flag(name) for name in (*training_options(), "task")} - own
    if only_in_training.intersection(ADVISED_FLAG.findall(message)):
        message += ", in a new run of minibert train"
    return message
