"""One path through minibert: a device, a precision and options. It is a `Route`, since a `Path` is a file's."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from minibert import Bert, Classifier
from minibert.model import Config

from ..benchmark.processes import peak_resident_gb
from ..papers.scales import Options
from . import made_up

BATCH_SIZE = 24
TOLERANCES = {"fp32": 1e-3, "fp16": 0.01, "bf16": 0.05}  # of a difference's norm, over that of what was expected
Arrays = Mapping[str, Tensor | np.ndarray | list[float] | float]


@dataclass(frozen=True)
class Route:
    scratch: Path
    config: Config
    device: str
    precision: str = "fp32"
    plain: bool = False
    options: Options = field(default_factory=dict)
    updates: int = 20  # that a comparison of two runs makes

    @property
    def reference(self) -> "Route":
        """What every other route is held to."""
        return Route(self.scratch, self.config, "cpu", plain=True, updates=self.updates)

    @property
    def model(self) -> Path:
        return made_up.model(self.scratch, self.config)

    def rows(self, lengths: list[int]) -> tuple[list[str], list[int]]:
        return made_up.rows(lengths, self.config)

    def having(self, **options: object) -> "Route":
        return replace(self, options=self.options | options)

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Sets the plain switch as this route has it."""
        with mock.patch.dict(os.environ, MINIBERT_PLAIN="1" if self.plain else "0"):
            yield

    def bert(self) -> Bert:
        return Bert.load(self.model, device=self.device, precision=self.precision)

    def classifier(self) -> Classifier:
        usual = {"epochs": 1, "batch_size": BATCH_SIZE, "lr": 2e-5, "dev_share": 0, "quiet": True}
        settings: Options = usual | self.options
        settings.setdefault("head_lr", settings["lr"])
        return Classifier(self.model, device=self.device, precision=self.precision, **settings)

    def fit(self, updates: int, **arguments: Any) -> Classifier:
        texts, labels = self.rows(made_up.lengths("short", updates * BATCH_SIZE))
        with self.taken():
            trained = self.classifier().fit(texts, labels, **arguments)
        if self.options.get("compile"):
            require(torch._dynamo.utils.counters["stats"]["unique_graphs"] > 0, "nothing was compiled")
        return trained

    def change(self, trained: Classifier) -> Tensor:
        """What training added to the layers' weights. The weights themselves would agree even with no training."""
        return _layer_weights(trained) - _layer_weights(self.reference.bert())

    def compare(self, found: Arrays, expected: Arrays, whose: str) -> str:
        """Raises unless each array is within this precision's tolerance of the expected one."""
        limit = TOLERANCES[self.precision]
        worst = 0.0
        for name in expected:
            ours = torch.as_tensor(found[name])
            theirs = torch.as_tensor(expected[name])
            error = float((ours - theirs).norm() / theirs.norm())
            require(error < limit, f"{name}: {error:.1e} from {whose}, and the limit is {limit:g}")
            worst = max(worst, error)
        return f"within {worst:.1e} of {whose}"

    def peak_gb(self) -> float:
        """The most of the device's memory that this process has held."""
        return torch.cuda.max_memory_reserved() / 1e9 if self.device == "cuda" else peak_resident_gb()


def _layer_weights(model: Bert | Classifier) -> Tensor:
    return parameters_to_vector(model.network.encoder.layers.parameters()).detach().cpu()


def require(holds: bool, finding: str) -> str:
    """`assert`, which `python -O` cannot turn off."""
    if not holds:
        raise AssertionError(finding)
    return finding
