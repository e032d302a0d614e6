"""A layer whose output is known already need not run. Activation patching knows those of the layers below a patch."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from types import MappingProxyType

from torch import Tensor, nn

from ..model import Encoder
from ..runtime import shared
from .known import Inert, has_global_hooks, is_as_written, is_plain, replaced, under_study

_outputs: ContextVar[Mapping[nn.Module, Tensor]] = ContextVar("known_outputs", default=MappingProxyType({}))


def can_skip_layers(encoder: Encoder) -> bool:
    """A module or a hook of the user's may count on being run, and an intervention would change an output twice."""
    return is_as_written(encoder) and encoder not in under_study.get() and not has_global_hooks() and not is_plain()


@contextmanager
def known_outputs(outputs: Mapping[nn.Module, Tensor]) -> Iterator[None]:
    """Inside the block, and on this thread, each of these layers returns its tensor, whatever it is given."""
    with ExitStack() as undo:
        undo.callback(_outputs.reset, _outputs.set(outputs))
        for layer in outputs:
            undo.enter_context(shared(_skipping, layer))
        yield


def _skipping(layer: nn.Module) -> AbstractContextManager:
    return replaced(layer, "forward", Inert(_known_or_computed, layer))


def _known_or_computed(layer: nn.Module, x: Tensor, *more: object, **named: object) -> Tensor:
    known = _outputs.get().get(layer)
    return type(layer).forward(layer, x, *more, **named) if known is None else known.to(x)
