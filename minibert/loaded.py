"""What `Bert` and `Classifier` share: a plain model, a fast copy of it for prediction, and interventions."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from .engine.inference import Predictor
from .engine.runtime import Runtime
from .errors import MinibertError
from .model.heads import Model
from .study.interventions import intervene
from .study.trace import Trace


class Loaded:
    device: str
    precision: str

    @contextmanager
    def intervene(
        self,
        *,
        ablate_heads: Iterable[tuple[int, int]] = (),
        ablate_layers: Iterable[int] = (),
        replace: Mapping[str, Callable[[Tensor], Tensor]] | None = None,
        patch: Mapping[str, Trace] | None = None,
    ) -> Iterator[None]:
        """Change the model's inner values for every call inside the `with` block. Names are those of `trace`.

        `ablate_heads` zeroes the output of each (layer, head), and `ablate_layers` skips layers. `replace` passes a
        value through a function, and `patch` takes it from the trace of another text of the same length.
        """
        with intervene(self._plain_model(), ablate_heads, ablate_layers, replace or {}, patch or {}):
            self._interventions += 1
            try:
                yield
            finally:
                self._interventions -= 1

    def _hold(self, model: Model) -> None:
        self._network = model
        self._fast: Predictor | None = None
        self._interventions = 0

    def _check_loaded(self) -> None:
        if not hasattr(self, "_network"):
            raise MinibertError(f"this {type(self).__name__} has no model yet: call fit or load first")

    def _plain_model(self) -> Any:
        self._check_loaded()
        return self._network.to(Runtime.choose(self.device, self.precision).device)

    def _predictor(self) -> Predictor:
        self._check_loaded()
        runtime = Runtime.choose(self.device, self.precision)
        if self._interventions:
            return Predictor(self._plain_model(), runtime, plain=True)
        if self._fast is None or self._fast.runtime != runtime:
            self._fast = Predictor(self._plain_model(), runtime)
        return self._fast

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_fast": None}  # packed weights cannot be pickled
