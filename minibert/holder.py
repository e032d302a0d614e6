"""What `Bert` and the estimators share: a network that users may hold, and the ways to run and change it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .checkpoint.claims import claimed
from .checkpoint.describing import REMEDY, check_expressible, config_of
from .checkpoint.outputs import check_output
from .errors import MinibertError
from .fast.known import addition
from .fast.room import Hints
from .fast.runtime import Runtime
from .model import Config
from .model.heads import Model
from .study.interventions import intervene
from .study.trace import Trace


class NetworkHolder:
    device: str
    precision: str
    _hints: Hints | None  # None once the user may have edited the network

    @property
    def network(self) -> Any:
        """The plain `nn.Module`, with `.encoder` and `.config`. Edit it, hook it or train it: the next call sees that.

        Once it has been read, no packed copy of its weights is kept between calls, so each starts a little later.
        """
        network = self._placed()
        self._hints = None
        return network

    @contextmanager
    def intervene(
        self,
        *,
        ablate_heads: Iterable[tuple[int, int]] = (),
        ablate_layers: Iterable[int] = (),
        replace: Mapping[str, Callable[[Tensor], Tensor]] | None = None,
        patch: Mapping[str, Trace] | None = None,
    ) -> Iterator[None]:
        """Change the model's inner values for this thread's calls inside the `with` block. Names are those of `trace`.

        `ablate_heads` zeroes the output of each (layer, head), and `ablate_layers` skips layers. `replace` passes a
        value through a function, and `patch` takes it from the trace of another text of the same length.
        """
        with intervene(self._placed(), ablate_heads, ablate_layers, replace or {}, patch or {}):
            yield

    def _hold(self, network: Model) -> None:
        self._network = network
        self._hints = Hints()
        self._placed_on: Any = None

    def _placed(self) -> Any:
        """The network. It moves when `device` changes, and otherwise stays where the user or a loop has put it."""
        if self._placed_on != (device := Runtime.choose(self.device, self.precision).device):
            with torch.inference_mode(False):
                self._network.to(device)
            self._placed_on = device
        return self._network

    def _runtime(self) -> Runtime:
        device = next(self._placed().parameters()).device
        return Runtime.choose(device, self.precision)

    @contextmanager
    def _saving(self, folder: str | Path, overwrite: bool, outputs: int | None = None) -> Iterator[tuple[Path, Config]]:
        """Refuses a network that no folder can express, and a folder that is not free."""
        network, path = self._placed(), Path(folder).expanduser()
        for name, module in network.named_modules():
            if added := addition(module):
                raise MinibertError(f"{name or 'the network'} has {added}, {REMEDY}")
        check_expressible(network, config := config_of(network), outputs)
        with claimed(path):
            check_output(path, overwrite)
            yield path, config

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        return state | {"_hints": Hints()} if state.get("_hints") else state  # packed weights cannot be pickled
