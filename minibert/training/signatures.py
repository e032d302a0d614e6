"""A function that takes `**options` shows them one by one, so that `help()` is enough."""

import inspect
from typing import Any

from .options import RunOptions, describe


def show_options(function: Any, options: type[RunOptions]) -> None:
    """Put the options in the function's signature, in place of its last parameter, and at the end of its docstring."""
    signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    added = [each.replace(kind=keyword) for each in inspect.signature(options).parameters.values()]
    function.__signature__ = signature.replace(parameters=[*list(signature.parameters.values())[:-1], *added])
    function.__doc__ = f"{inspect.getdoc(function)}\n{describe(options)}"
