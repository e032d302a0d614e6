"""One path through minibert: a device, a precision and options. It is a `Route`, since a `Path` is a file's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from minibert import Bert, Classifier
from minibert.model import Config

from . import made_up

BATCH_SIZE = 24
TOLERANCES = {"fp32": 1e-3, "fp16": 0.01, "bf16": 0.05}  # of a difference's norm, over that of what was expected


@dataclass(frozen=True)
class Route:
    scratch: Path
    config: Config
    device: str
    precision: str = "fp32"
    plain: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def reference(self) -> "Route":
        """What every other route is held to."""
        return Route(self.scratch, self.config, "cpu", plain=True)

    @property
    def model(self) -> Path:
        return made_up.model(self.scratch, self.config)

    def rows(self, lengths: list[int]) -> tuple[list[str], list[int]]:
        return made_up.rows(lengths, self.config)

    def having(self, **options: Any) -> "Route":
        return replace(self, options=self.options | options)

    @contextmanager
    def taken(self) -> Iterator[None]:
        with mock.patch.dict(os.environ, MINIBERT_PLAIN=str(int(self.plain))):
            yield

    def bert(self) -> Bert:
        return Bert.load(self.model, device=self.device, precision=self.precision)

    def classifier(self) -> Classifier:
        usual = {"epochs": 1, "batch_size": BATCH_SIZE, "lr": 2e-5, "dev_share": 0, "quiet": True}
        settings: dict[str, Any] = usual | self.options
        settings.setdefault("head_lr", settings["lr"])
        return Classifier(self.model, device=self.device, precision=self.precision, **settings)

    def fit(self, updates: int, **arguments: Any) -> Classifier:
        with self.taken():
            return self.classifier().fit(*self.rows(made_up.lengths("short", updates * BATCH_SIZE)), **arguments)

    def change(self, trained: Classifier) -> Tensor:
        """What training added to the layers' weights. The weights themselves would agree even with no training."""
        after, before = (
            torch.cat([weight.detach().cpu().flatten() for weight in each.network.encoder.layers.parameters()])
            for each in (trained, self.reference.bert())
        )
        return after - before

    def compare(self, found: dict[str, Any], expected: dict[str, Any], whose: str) -> str:
        """Raises unless each array is within this precision's tolerance of the expected one."""
        limit, errors = TOLERANCES[self.precision], []
        for name in expected:
            ours, theirs = torch.as_tensor(found[name]), torch.as_tensor(expected[name])
            errors.append(error := float((ours - theirs).norm() / theirs.norm()))
            require(error < limit, f"{name}: {error:.1e} from {whose}, and the limit is {limit:g}")
        return f"within {max(errors):.1e} of {whose}"


def require(holds: bool, finding: str) -> str:
    """`assert`, which `python -O` cannot turn off."""
    if not holds:
        raise AssertionError(finding)
    return finding
