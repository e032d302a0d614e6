"""Build a model whose weights have shapes and no values, since real ones are about to take their place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode


class _NoNormal(TorchFunctionMode):
    """Drawing normal values on the meta device would import PyTorch's compiler, which takes a second."""

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if function is nn.init.normal_ else function(*args, **(kwargs or {}))


@contextmanager
def without_values() -> Iterator[None]:
    with torch.device("meta"), _NoNormal():
        yield
